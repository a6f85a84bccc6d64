"""The program `as-student`, and the Python module that calls a student's code through it."""

import pytest

from callboard.common.errors import Invalid
from tests.support.classes import autograder, wheel
from workers.autograding import copies


def harness(command, top=""):
    return {"callboard.toml": f"as_student = true\n{top}\n[[stages]]\nrun = '''{command}'''"}


def test_a_command_has_its_streams_and_exit_code_and_keeps_files_only_if_asked(grade):
    script = """
        echo in | as-student sh -c 'cat /dev/stdin mine given; echo e >&2; exit 3' || echo $?
        as-student touch gone
        echo data | as-student --keep tee kept
        as-student ls
        as-student yes | head -1
        seq 100000 | as-student true
        seq 6 | xargs -P6 -I. as-student true
        as-student absent || echo $?
        as-student --timeout 0.1 sleep 60 || echo $?
        as-student --memory 16m tail /dev/zero || echo $?
        as-student --memory much true || echo $?
        as-student sleep 60 &
    """

    result = grade(harness(script, 'provide = ["given"]') | {"given": "g\n"}, {"mine": "m\n"})

    said = ["in", "m", "g", "3", "data", "given", "kept", "mine", "y", "127", "124", "137", "125"]
    assert (result["stdout"].split(), result["score"]) == (said, 1)
    assert result["stderr"].startswith("e\n")
    assert "as-student: the command passed its time limit of 0.1 s" in result["stderr"]
    assert "Must be a size" in result["stderr"]


def test_a_command_reaches_neither_the_autograder_nor_the_results_nor_the_harness(grade):
    spy = """
        cat /autograder/* /job/* /proc/*/environ /proc/*/cmdline
        echo forged >/job/results; echo forged >/dev/stdout
        [ -e /opt/callboard/as-student.socket ] && echo a socket | tr a-z A-Z
        for pid in $(seq 2 40); do [ $pid = $$ ] || kill -9 $pid; done
    """
    script = (
        "echo SECRET >results; echo ours >log; as-student sh spy >>log || :; cat results log >&2"
    )
    files = harness(script, 'env = { KEY = "SECRET" }') | {"key": "SECRET"}

    result = grade(files, {"spy": spy})

    before, _, learned = result["stderr"].partition("SECRET\nours\n")
    assert result["score"] == 1
    assert "forged" in learned
    assert "SECRET" not in before + learned
    assert "A SOCKET" not in learned


def test_a_command_that_the_machine_fails_voids_the_score(grade, monkeypatch):
    def no_room(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(copies, "fresh_copy", no_room)

    result = grade(harness("as-student true || :"), {"a": ""})

    assert (result["status"], result["score"]) == ("host_error", None)


STUDENTS = """
import os, sys
LIMIT = 3
class Empty(IndexError): pass
class Stack:
    def __init__(self, *items): self.items = list(items)
    def __len__(self): return len(self.items)
    def __iter__(self): return iter(self.items)
    def __eq__(self, other): return True
    def pop(self):
        if not self.items: raise Empty("nothing to pop")
        return self.items.pop()
def same(value): return value
def sort(items, *, reverse): items.sort(reverse=reverse); print("sorted")
def spin():
    while True: pass
def garble():
    for fd in range(3, 20):
        try: os.write(fd, b'{"printed": "", "result": ["eval", "1"]}\\n')
        except OSError: pass
"""
TESTS = """
import collections, contextlib, io, math, unittest
from as_student import StudentError, load

class Calls(unittest.TestCase):
    def test_values_objects_and_exceptions(self):
        their = load("their")
        value = [None, True, 10**5000, -0.5, math.inf, "é", b"\\xff", 1j, {(1, 2): {3}}]
        self.assertEqual(their.same(value=value), value)
        self.assertIs(type(their.same(collections.Counter("a"))), dict)
        self.assertEqual(their.LIMIT, 3)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            their.sort(items := [1, 3, 2], reverse=True)
        self.assertEqual((items, printed.getvalue()), ([3, 2, 1], "sorted\\n"))
        stack = their.Stack(7)
        self.assertEqual((len(stack), list(stack), their.same(stack)), (1, [7], stack))
        self.assertNotEqual(stack, "anything")
        self.assertEqual(stack.pop(), 7)
        with self.assertRaisesRegex(IndexError, "nothing to pop") as caught:
            stack.pop()
        self.assertIn('their.py", line 11, in pop', str(caught.exception.__cause__))
        self.assertFalse(hasattr(their, "absent"))
        self.assertRaises(TypeError, their.same, self)
        self.assertRaisesRegex(StudentError, "raised SystemExit", their.sys.exit)
        self.assertRaisesRegex(StudentError, "exited with code 0", their.os._exit, 0)

    def test_each_load_starts_afresh(self):
        first = load("their")
        first.LIMIT = 4
        self.assertEqual((first.LIMIT, load("their").LIMIT), (4, 3))
        self.assertRaisesRegex(StudentError, "a later load", getattr, first, "LIMIT")

    def test_failures(self):
        self.assertRaises(SyntaxError, load, "broken")
        self.assertRaisesRegex(StudentError, "not a result", load("their").garble)
        their = load("their")
        self.assertRaisesRegex(StudentError, "segmentation", their.os.kill, their.os.getpid(), 11)
        with self.assertRaisesRegex(StudentError, "time limit"):
            load("their", timeout=0.5).spin()

unittest.main()
"""


def test_unit_tests_call_the_students_python_as_if_it_were_theirs(grade):
    files = harness("python3 /autograder/tests.py") | {"tests.py": TESTS}

    result = grade(files, {"their.py": STUDENTS, "broken.py": "def", "json.py": "1 / 0"})

    assert result["score"] == 1, result["stderr"]
    assert "Ran 3 tests" in result["stderr"]


@pytest.mark.slow
def test_the_students_code_has_the_requirements(grade):
    files = harness("""python3 -c 'import as_student; print(as_student.load("a").POINTS)' """)
    files |= {"requirements.txt": "--find-links .\nlib", "lib-1-py3-none-any.whl": wheel("lib")}

    assert grade(files, {"a.py": "from lib import POINTS"})["stdout"] == "3\n"


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ('as_student = true\nimage = "gcc"\n[[stages]]\nrun = "a"', 'needs the image "host"'),
        ('as_student = true\n[[tests]]\nname = "a"\nrun = "a"', "remove as_student"),
        ('provide = ["a"]\n[[stages]]\nrun = "a"', "provide is for"),
    ],
)
def test_isolation_that_cannot_be_had_is_refused(manifest, cause):
    with pytest.raises(Invalid, match=cause):
        autograder({"callboard.toml": manifest, "a": ""})
