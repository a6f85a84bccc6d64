"""Gradescope's `setup.sh`, run into an image."""

import io
import os
import tarfile

import pytest

from callboard.formats.autograders.spec import SOURCE
from tests.support.classes import write_tree, written_grades
from workers.autograding.setups import setup_stage
from workers.sandbox import trees

# As in a base image, which has no package lists.
APT_GET = b"""#!/bin/sh
case $1 in
update) touch /bin/lists ;;
install) test -e /bin/lists && echo "echo 4" >/bin/$3 && chmod +x /bin/$3 ;;
esac"""
USERS = b"root:x:0:0::/:/bin/sh\nstudent:x:1000:1000::/:/bin/sh\n"
FORGER = """r=/autograder/results; echo tried
rm -f $r/results.json || mv $r $r.old; mkdir -p $r; echo '{"score": 99}' >$r/results.json"""
# The results are opened first, so a file that takes their place stands.
DROPS_ROOT = """#!/bin/sh -e
exec 3>results/results.json
test "$(su student -c 'sh submission/a.sh' 3>&-)" = tried
echo "{\\"score\\": $((%s))}" >&3"""


@pytest.fixture(scope="module")
def image(podman):
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as tar:
        for name, content in {"bin/apt-get": APT_GET, "etc/passwd": USERS}.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    with podman.client() as api:
        container = api.create_container(podman.image)
        api.put_archive(container, "/", layer.getvalue())
        image = api.commit(container)["Id"]
        api.remove_container(container)
    return image


@pytest.fixture
def grade(callboard, tmp_path, podman, image, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", podman.url)

    def grade(score, files):
        write_tree(tmp_path / "hw", files | {"run_autograder": DROPS_ROOT % score})
        callboard(
            "grade", "hw", write_tree(tmp_path / "in", {"ada/a.sh": FORGER}), "--image", image
        )
        return written_grades()["ada"]

    return grade


def test_setup_has_package_lists_starts_at_the_top_and_keeps_its_modes(grade):
    setup = """set -e; apt-get install -y four; test $PWD = /; mkdir tools; echo 6 >tools/n
    mkdir /autograder/results /autograder/submission /data
    chown 7:8 /autograder/results; chmod 750 /autograder/results
    chmod 711 /autograder/submission"""
    modes = '$(stat -c %u%g%a results submission | xargs | grep -cx "78750 00711")'
    score = f"$(four) + $(cat /tools/n) * $(cat source/tools/n) + {modes}"

    assert grade(f"{score} + $(ls source | grep -c data)", {"setup.sh": setup}) == ("graded", "41")


def test_a_setup_that_names_its_own_files_starts_among_them(grade):
    files = {"setup.sh": "mkdir -p bin venv; cp n bin/; cp n venv/; true", "n": "5"}

    assert grade("$(cat source/bin/n) + $(cat /venv/n)", files) == ("graded", "10")


def test_without_a_setup_a_students_user_cannot_replace_the_results_either(grade):
    assert grade("1", {}) == ("graded", "1")


@pytest.mark.parametrize(
    ("script", "starts_in"),
    [
        ("apt-get install -y make python3\npip3 install -r /autograder/source/deps.txt", ""),
        ("python3 -m venv venv  # not deps.txt\n. /venv/bin/activate", ""),
        ("mkdir tools; cd /autograder/source\npip install -r deps.txt; make", ""),
        ("pip install -r autograder/source/deps.txt; npm install -g jest", ""),
        ("pip3 install -r deps.txt", SOURCE),
        ('pip3 install --requirement="./deps.txt"', SOURCE),
        ("cd lib && ls", SOURCE),
        ("pip install .", SOURCE),
        ("cp -r . /opt/tests", SOURCE),
        ("chmod +x *.sh", SOURCE),
        ("gcc -c *.c helper.o", SOURCE),
        ('ln -s "$PWD/x" /opt', SOURCE),
        ("apt-get install -y npm && npm ci", SOURCE),
        ("if true; then make; fi", SOURCE),
        ('cd "$HOME"; ls; cd -\npip3 install -r deps.txt', SOURCE),
        ("(cd /tmp && ls)\npip3 install -r deps.txt", SOURCE),
    ],
)
def test_where_a_setup_starts(tmp_path, script, starts_in):
    source = write_tree(tmp_path, {"setup.sh": script, "deps.txt": "", "lib/a": ""})

    assert setup_stage("ubuntu", source).entrypoint[-2] == starts_in


def test_an_ordinary_worker_notices_a_results_folder_that_was_closed_to_it(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)

    tmp_path.chmod(0o777)
    assert not trees.shuts_us_out(tmp_path)
    tmp_path.chmod(0o750)
    assert trees.shuts_us_out(tmp_path)
