"""Telling from a bundle's contents what kind of autograder it is, and how to run it."""

import dataclasses
import re
from collections.abc import Callable
from typing import cast

from callboard.common import limits, schemas
from callboard.common.archives import Archive
from callboard.common.documents import Json
from callboard.common.errors import Invalid
from callboard.formats.autograders import (
    autolab,
    classroom,
    judged,
    otter,
    prairielearn,
    skipped_setup,
)
from callboard.formats.autograders.manifest import (
    MANIFEST,
    STAGE_KEYS,
    OverridesSchema,
    read_manifest,
)
from callboard.formats.autograders.spec import (
    AUTOLAB_MAKEFILE,
    GRADESCOPE_ENTRY,
    GRADESCOPE_SETUP,
    HOME,
    REQUIREMENTS,
    RESULTS,
    Autograder,
    Format,
    Kind,
    Overrides,
)
from callboard.protocol.stages import HOST_IMAGE, StageConfig, StageSchema

_MARKS = (MANIFEST, GRADESCOPE_ENTRY, AUTOLAB_MAKEFILE)
# The manifest's keys that are a spec's as they stand.
_AS_WRITTEN = (
    "name",
    "files",
    "due",
    "counts",
    "labels",
    "no_results",
    "provide",
    "as_student",
    "partial_credit",
)
_STAGE_DEFAULTS = {"image": HOST_IMAGE, "networking": False}
_THEIR_TIMEOUT = 600  # what Gradescope allows by default
_RESULTS_FILES = {
    Format.GRADESCOPE: "results.json",
    Format.PRAIRIELEARN: "results.json",
    Format.JUNIT: "results.xml",
}
_COMMENT_OR_OUTPUT = re.compile(r"#.*|(?:>| -o ) *[^\s;&|]+")
_NAMED_IN_SCRIPT = re.compile(r"submission/([\w./-]+\.\w+)(?![\w*./-])")


def recognise(bundle: Archive, overrides: Overrides | None = None) -> Autograder:
    """A `callboard.toml` without stages adds settings to another system's autograder."""
    root = _root(bundle)
    names = {name.removeprefix(root) for name in bundle.files if name.startswith(root)}

    def read(name: str) -> bytes:
        return bundle.read(root + name, limits.CONFIG_BYTES)

    given = schemas.load(OverridesSchema(), overrides or {})
    settings = (read_manifest(read(MANIFEST)) if MANIFEST in names else {}) | given
    if "tests" in settings:
        found = judged.from_manifest(settings)
    elif "stages" in settings:
        found = _own(settings)
    elif "results" in settings or (names.isdisjoint(_MARKS[1:]) and root not in _unmarked(bundle)):
        raise Invalid(
            f'{MANIFEST} needs a stage or a test: [[stages]] or [[tests]], with run = "..."'
        )
    elif GRADESCOPE_ENTRY in names:
        found = _gradescope(read(GRADESCOPE_ENTRY).decode(errors="replace"))
        if names >= otter.MARKS:
            found = otter.with_its_settings(found, read)
    elif AUTOLAB_MAKEFILE in names:
        found = autolab.recognise(bundle, root, names)
    elif root in prairielearn.questions(bundle):
        found = prairielearn.recognise(bundle, root, names)
    else:
        found = classroom.recognise(bundle, root, names)

    shared = {key: settings[key] for key in _AS_WRITTEN if key in settings}
    found = dataclasses.replace(
        found,
        root=root,
        stages=[_stage(stage, settings, given, found.kind) for stage in found.stages],
        max_score=settings.get("max_score", found.max_score),
        **shared,
    )
    judged.check_isolation(found)
    judged.check_files(found, names, lambda name, most: bundle.read(root + name, most))
    found = judged.completed(found, given if found.kind is Kind.CALLBOARD else settings)
    return _with_preparation(found, names, read)


def _unmarked(bundle: Archive) -> set[str]:
    """The roots of autograders that no file's name gives away."""
    return {*prairielearn.questions(bundle)} or classroom.repositories(bundle)


def _root(bundle: Archive) -> str:
    roots = {
        name[: -len(m)] for name in bundle.files for m in _MARKS if f"/{name}".endswith(f"/{m}")
    } or _unmarked(bundle)
    if not roots:
        raise Invalid(
            f"{bundle.what} is not an autograder: it has no {MANIFEST}, "
            f"{GRADESCOPE_ENTRY} (Gradescope), {AUTOLAB_MAKEFILE} (Autolab), "
            "tests under .github (GitHub Classroom), "
            f"or {prairielearn.INFO} with an external grader (PrairieLearn)"
        )
    depth = min(root.count("/") for root in roots)
    first, *others = sorted(root for root in roots if root.count("/") == depth)
    if others:
        raise Invalid(f"{bundle.what} holds several autograders, such as {first} and {others[0]}")
    return first


def _own(settings: Json) -> Autograder:
    results = settings.get("results", {"format": Format.EXIT_CODE})
    form, max_score = results["format"], settings.get("max_score")
    if form is not Format.JUNIT and ("weights" in results or "hidden" in results):
        raise Invalid(f"{MANIFEST}: results.weights and results.hidden are for the format junit")
    if form not in _RESULTS_FILES and "file" in results:
        raise Invalid(f"{MANIFEST}: the format {form} reads no results.file")
    weights = _weights(results.get("weights"), max_score) if form is Format.JUNIT else {}
    if settings.get("partial_credit") and form is Format.JUNIT and "weights" not in results:
        # The few tests that reported in time would share the whole maximum.
        raise Invalid(f"{MANIFEST}: partial_credit with the format junit needs results.weights")
    usual_maximum = 1 if form in (Format.EXIT_CODE, Format.PRAIRIELEARN) else None
    return Autograder(
        Kind.CALLBOARD,
        form,
        settings["stages"],
        max_score=sum(weights.values()) or usual_maximum,
        results_file=results.get("file", _RESULTS_FILES.get(form, "")),
        weights=weights,
        hidden=results.get("hidden", []),
    )


def _weights(given: dict[str, float] | None, max_score: float | None) -> dict[str, float]:
    """Scaled to add up to the maximum, if there is one."""
    weights = given or {"*": max_score or 0}
    if not (total := sum(weights.values())):
        raise Invalid(f"{MANIFEST}: JUnit has no points, so give max_score or results.weights")
    return {name: weight * (max_score or total) / total for name, weight in weights.items()}


def _gradescope(script: str) -> Autograder:
    named = _NAMED_IN_SCRIPT.findall(_COMMENT_OR_OUTPUT.sub("", script))
    return Autograder(
        Kind.GRADESCOPE,
        Format.GRADESCOPE,
        _running(f"{HOME}/{GRADESCOPE_ENTRY}"),
        files=sorted(set(named))[: limits.EXPECTED_FILES],
        results_file=f"{RESULTS}/results.json",
    )


def _running(*command: str) -> list[StageConfig]:
    return cast(list[StageConfig], [{"entrypoint": list(command)}])  # `_stage` adds the image


def _stage(stage: StageConfig, settings: Json, overrides: Json, kind: Kind) -> StageConfig:
    """`settings` are the manifest's, as staff wrote them."""
    merged: Json = _STAGE_DEFAULTS | ({} if kind is Kind.CALLBOARD else {"timeout": _THEIR_TIMEOUT})
    # A stage of the manifest's own beats its top, which beats another system's settings.
    own: Json = dict(stage)
    first, second = (settings, own) if kind is Kind.CALLBOARD else (own, settings)
    for layer in (first, second, overrides):
        merged |= {key: layer[key] for key in (*STAGE_KEYS, "entrypoint") if key in layer}
    env = first.get("env", {}) | second.get("env", {})
    merged["env"] = {name: str(value) for name, value in env.items()}
    schemas.load(StageSchema(), merged)
    return cast(StageConfig, merged)


def _with_preparation(
    found: Autograder, names: set[str], read: Callable[[str], bytes]
) -> Autograder:
    on_host = any(stage["image"] == HOST_IMAGE for stage in found.stages)
    if on_host and names >= otter.MARKS and REQUIREMENTS not in names:
        return otter.on_host(found, read)
    has_script = found.kind is Kind.GRADESCOPE and GRADESCOPE_SETUP in names
    has_requirements = on_host and (REQUIREMENTS in names or bool(found.requirements))
    notes = list(found.notes)
    if has_script and on_host:
        instead = (
            f"{REQUIREMENTS} is installed instead" if has_requirements else "nothing is installed"
        )
        notes.append(
            f'{skipped_setup.NOTE} on the image "host", and {instead}; '
            "name a Docker image to have it run"
        )
    return dataclasses.replace(
        found, has_setup=has_script and not on_host, has_requirements=has_requirements, notes=notes
    )
