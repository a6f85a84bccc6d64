"""Recognising Autolab's, otter's and PrairieLearn's autograders, and bundling a folder."""

import io
import json

import pytest

from callboard.common.errors import Invalid, TooLarge
from callboard.formats.autograders import spec as specs
from callboard.formats.autograders.bundles import write_bundle
from callboard.formats.autograders.results import autolab
from callboard.formats.gradebooks.rosters import Student
from callboard.formats.submissions.classes import one_submission
from tests.support.classes import autograder, unzipped, write_tree, zipped

ASSESSMENT = """---
general:
  name: datalab
  handin_filename: bits.c
  max_submissions: 5
  max_size: 2
dates:
  start_at: !ruby/object:ActiveSupport::TimeWithZone {utc: 2020-01-01}
  due_at: '2020-02-02 23:59:00 -0500'
problems:
- name: Correctness
  description: ''
  max_score: 36.0
  optional: false
- name: Style
  max_score: 4.0
autograder:
  autograde_timeout: 180
  autograde_image: autograding_image
"""
LAB = {"autograde-Makefile": "all:\n\tcp other.c x", "datalab.yml": ASSESSMENT, "ci.yml": ": :"}


@pytest.mark.parametrize(
    ("recipe", "handin"),
    [
        ("tar -C src -xzf handin.tgz", "handin.tgz"),
        ("tar --extract --file=handin.tar.gz", "handin.tar.gz"),
        ("@mkdir w && cd w && /bin/tar xf ../handin.tar", "handin.tar"),
        ("(cd w; unzip -q -o '../hand-in.zip' -d .)", "hand-in.zip"),
        ("unzip -d lab1.src \\\n\t\t./handin.zip", "handin.zip"),
        ("-tar xf $(HANDIN) >untar.log", "lab.tar"),
        ("gunzip -c handin.tar.gz | tar x", "handin.tar.gz"),
        ("tar x <handin.tar", "handin.tar"),
        ("python3 -m zipfile -e handin.zip .", "handin.zip"),
        ("7z x handin.7z", "handin.7z"),
        ("tar xf tests.tar; cp -f driver.py bits.c lab/  # not cp old.c", "bits.c"),
    ],
)
def test_autolabs_hand_in_is_found_however_the_makefile_unpacks_it(recipe, handin):
    makefile = f"NAME = lab\nHANDIN := $(NAME).tar\nall:\n\ttar xvf autograde.tar\n\t{recipe}\n"
    own = zipped({"tests.tar": "", "driver.py": ""})

    assert autograder({"autograde-Makefile": makefile, "autograde.tar": own}).files == [handin]


def test_autolabs_yml_gives_the_hand_in_the_maxima_and_the_time_limit():
    spec = autograder(LAB)

    grade = autolab.read('{"scores": {"Correctness": 36, "Style": 1}}', spec.weights)

    assert (spec.files, spec.max_score, spec.stages[0]["timeout"]) == (["bits.c"], 40, 180)
    assert [(test.max_score, test.passed) for test in grade.tests] == [(36, True), (4, False)]
    assert spec.notes == ["Autolab's max_submissions of 5 is not applied"]


def test_a_manifest_beats_autolabs_yml():
    spec = autograder(LAB | {"callboard.toml": "timeout = 9\nmax_score = 36"})

    assert (spec.max_score, spec.stages[0]["timeout"]) == (36, 9)


def test_autolabs_size_limit_holds_for_an_upload_and_needs_no_newer_worker():
    spec, upload = autograder(LAB), {"bits.c": io.BytesIO(b"x" * (2 * 1024 * 1024 + 1))}

    with pytest.raises(TooLarge, match="limit of 2 MiB"):
        one_submission(upload, Student("ada"), spec, keep=None)
    assert specs.needs(spec.to_json()) == set()
    assert "upload_bytes" not in specs.for_workers(spec.to_json())


@pytest.mark.parametrize(
    ("old", "new"), [("36.0", "lots"), ("36.0", ".nan"), ("bits.c", "../x"), ("datalab", "[")]
)
def test_a_wrong_yml_is_named(old, new):
    with pytest.raises(Invalid, match=r"datalab\.yml"):
        autograder(LAB | {"datalab.yml": ASSESSMENT.replace(old, new)})


def test_otter_on_host_installs_its_pip_requirements_and_names_what_only_conda_has():
    environment = "dependencies:\n- python=3.12\n- pip\n- graphviz\n- pip:\n  - otter-grader==7.0.0"
    files = {"run_autograder": "", "setup.sh": "", "run_otter.py": ""}
    files |= {"otter_config.json": '{"zips": true}', "environment.yml": environment}

    on_host, in_image = autograder(files), autograder(files, image="ubuntu:22.04")

    assert (on_host.requirements, on_host.files) == (["otter-grader==7.0.0"], ["submission.zip"])
    assert "but not 'graphviz';" in on_host.notes[0]
    assert (in_image.has_setup, specs.needs(in_image.to_json())) == (True, set())


def question(**options):
    return json.dumps({"title": "Q", "externalGradingOptions": {"image": "grader", **options}})


def test_a_prairielearn_question_gives_its_stage_and_its_files():
    page = '<pl-file-editor file-name="a.py"/><pl-file-upload file-names="b.py, c\\,d.txt"/>'
    info = question(entrypoint="run 'a b'", enableNetworking=True, environment={"N": "1"})

    spec = autograder({"q/info.json": info, "q/question.html": page, "q/server.py": ""})

    stage = {"image": "grader", "entrypoint": ["run", "a b"], "timeout": 30, "networking": True}
    assert spec.stages == [stage | {"env": {"N": "1"}}]
    assert spec.files == ["a.py", "b.py", "c,d.txt"]
    assert "server.py is not run" in spec.notes[0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"info.json": '{"title": "graded by hand"}'}, "is not an autograder"),
        ({"a/info.json": question(), "b/info.json": question()}, "several autograders"),
        ({"info.json": question(serverFilesCourse=["lib/"])}, "needs serverFilesCourse/lib"),
        ({"info.json": question(serverFilesCourse=["../x"])}, "escapes"),
        ({"info.json": question(image=None)}, "image"),
        ({"info.json": question(), "callboard-data.json": "[]"}, "callboard-data.json"),
    ],
)
def test_a_question_that_cannot_run_says_why(files, cause):
    with pytest.raises(Invalid, match=cause):
        autograder(files)


def test_links_in_a_folder_are_bundled_as_what_they_lead_to(tmp_path):
    write_tree(tmp_path, {"shared/n": "10", "hw/a": "1", "hw/.git/x": ""})
    for name, target in {"lib": "../shared", "b": "a", ".#a": "ada@laptop.1"}.items():
        (tmp_path / "hw" / name).symlink_to(target)

    write_bundle(tmp_path / "hw", out := io.BytesIO())

    assert unzipped(out) == {"a": b"1", "b": b"1", "lib/n": b"10"}


@pytest.mark.parametrize("target", ["gone", "lib", ".", ".."])
def test_a_link_that_leads_nowhere_or_in_a_circle_is_named(tmp_path, target):
    (tmp_path / "lib").symlink_to(target)

    with pytest.raises(Invalid, match="lib is a link to"):
        write_bundle(tmp_path, io.BytesIO())
