"""An autograder that can't tell a host's trouble from a wrong answer, and programs for it."""


def autograder(tool="cat", **settings):
    """A program earns what it prints, or 0 if it fails. `tool` is to copy its input."""
    top = "".join(f"{name} = {value!r}\n" for name, value in settings.items())
    manifest = """
        files = ["answer.sh"]
        max_score = 10
        [[stages]]
        run = "sh /autograder/run.sh"
        [results]
        format = "gradescope"
    """
    script = f"""
        cd /job
        echo '{{"score": 0}}' >results.json
        said=$(sh answer.sh) && score=$(echo "$said" | {tool}) || score=0
        echo "{{\\"score\\": ${{score:-0}}}}" >results.json
    """
    return {"callboard.toml": top + manifest, "run.sh": script}


def honest(score):
    """It needs a little of everything: disk, memory, CPU and time."""
    return f"""set -e
        head -c 1000000 /dev/zero >scratch
        n=0; while [ $n -lt 20000 ]; do n=$((n + 1)); done
        sleep 0.5
        dd if=/dev/zero of=/dev/null bs=24M count=1
        cp scratch copy
        echo {score}
    """


def computing(seconds):
    """It prints 10 once it has had so many seconds of a CPU."""
    return f"(ulimit -t {seconds}; while :; do :; done); echo 10"


# Each earns 0.
GREEDY = {
    "spinner": "for n in $(seq 32); do (while :; do :; done) & done; wait",
    "sleeper": "sleep 1000",
    "forker": "f() { while :; do (f &); done; }; (f &); exec sleep 1000",
    "writer": "n=0; while :; do n=$((n + 1)); head -c 8000000 /dev/zero >$n; done",
    "litterer": "n=0; while :; do n=$((n + 1)); true >$n; done 2>/dev/null",
    "hog": "exec tail /dev/zero",
}
