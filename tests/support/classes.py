"""Autograders and submissions, made on the spot."""

import csv
import io
import zipfile
from pathlib import Path

from callboard.formats.autograders.bundles import read_bundle
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples" / "autograders"

# The student's `answer.sh` prints its own score.
SHELL_AUTOGRADER = {
    "callboard.toml": """
        files = ["answer.sh"]
        max_score = 10
        [[stages]]
        run = '''echo "{\\"score\\": $(sh answer.sh)}" > results.json'''
        [results]
        format = "gradescope"
    """
}


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def unzipped(stream):
    with zipfile.ZipFile(stream) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def wheel(name, version=1):
    info = f"{name}-{version}.dist-info"
    return zipped(
        {
            f"{name}.py": f"POINTS = 3\nVERSION = {version}",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
    )


def write_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def written_grades(path="grades.csv"):
    """Each student's status and score, from the file that `callboard grade` wrote."""
    with Path(path).open(encoding="utf-8") as file:
        return {it["student"]: (it["status"], it["score"]) for it in csv.DictReader(file)}


def autograder(files, **overrides):
    return read_bundle(io.BytesIO(zipped(files)), "the bundle", overrides)


def reported_test(name, visibility="visible", output=""):
    """One that passed, as a worker reports it."""
    points = {"passed": True, "score": 1, "max_score": 1}
    return {"name": name, "visibility": visibility, "output": output, **points}


class Worker:
    """Claims and reports over the API, and runs nothing."""

    def __init__(self, cluster, name="w", abilities=("bubblewrap", "files")):
        self._cluster, self._route = cluster, f"/api/v2/workers/{name}"
        offer = {"hostname": "h", "slots": 1, "abilities": abilities}
        self._welcome = cluster.post(f"{self._route}/register", json=offer).json

    def claim(self):
        return self._cluster.post(f"{self._route}/claim", json=self._welcome).json["job"]

    def report(self, job, status="graded", **grade):
        report = {"lease": job["lease"], "status": status, "grade": grade or None}
        reply = self._cluster.post(f"/api/v2/jobs/{job['id']}/report", json=report)
        assert reply.status_code == 204, reply.text
