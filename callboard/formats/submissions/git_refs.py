"""Which commit a branch, a tag or a hash names in a remote repository."""

import re
from typing import NamedTuple

from callboard.common import limits
from callboard.common.errors import Invalid, NotFound
from callboard.common.text import quoted
from callboard.processes.git import Git

DEFAULT_BRANCH = "HEAD"

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_HASH = re.compile(r"[0-9a-f]{7,63}")
_NOT_IN_A_REF = re.compile(r"^[-/.]|[ ~^:?*\[\\]|\.\.|@\{|//|/\.|[/.]$")


class Refs(NamedTuple):
    """By full name, the commit of each branch and tag."""

    commits: dict[str, str]

    def find(self, ref: str) -> str | None:
        """A branch comes before a tag of the same name, which could otherwise stand in for it."""
        if is_hash(ref):
            return ref
        for name in (ref, f"refs/heads/{ref}", f"refs/tags/{ref}"):
            if name in self.commits:
                return self.commits[name]
        begun = {it for it in self.commits.values() if it.startswith(ref.lower())}
        return begun.pop() if len(begun) == 1 and _SHORT_HASH.fullmatch(ref.lower()) else None

    def commit(self, ref: str) -> str:
        if found := self.find(ref):
            return found
        if not self.commits:
            raise NotFound("the repository is empty; push to it first")
        if ref == DEFAULT_BRANCH:
            raise NotFound("the repository has no default branch; name a branch")
        advice = "; give a commit's whole hash" if _SHORT_HASH.fullmatch(ref.lower()) else ""
        raise NotFound(f"the repository has no branch or tag {quoted(ref)}{advice}")


def is_hash(ref: str) -> bool:
    """A whole one fixes the files, whenever they are fetched."""
    return bool(_HASH.fullmatch(ref))


def checked_ref(typed: str) -> str:
    ref = typed.strip()
    if not 0 < len(ref) <= limits.NAME_LENGTH or not ref.isprintable() or _NOT_IN_A_REF.search(ref):
        raise Invalid(f"{quoted(typed)} is not the name of a branch or tag, or a commit's hash")
    return ref.lower() if is_hash(ref.lower()) else ref


def checked_branch(typed: str) -> str:
    if is_hash(ref := checked_ref(typed)):
        raise Invalid("name a branch or a tag: each student has commits of their own")
    return ref


def list_refs(git: Git) -> Refs:
    """One short request, which transfers no files. What a student typed is never git's argument."""
    with git.run(
        *("ls-remote", "--", git.url, DEFAULT_BRANCH, "refs/heads/*", "refs/tags/*"),
        seconds=limits.GIT_LOOKUP_SECONDS,
        max_bytes=limits.GIT_REFS_BYTES,
        too_large="the repository has too many branches and tags",
    ) as output:
        lines = [line.decode(errors="replace").rstrip("\n").partition("\t") for line in output]
    # An annotated tag's own line comes first, and then its commit's.
    return Refs({name.removesuffix("^{}"): id for id, _, name in lines if is_hash(id)})
