"""A system call filter: no user namespaces, keyrings or io_uring.

bwrap's `--disable-userns` needs a user namespace, which a sandbox started by root does not have.
"""

import errno
import platform
import struct
from typing import NamedTuple


class _Calls(NamedTuple):
    clone: int
    unshare: int
    add_key: int  # request_key and keyctl follow it


# By audit architecture. Courses do build 32-bit programs.
_ARCHITECTURES = {
    0xC000003E: _Calls(56, 272, 248),  # x86-64
    0x40000003: _Calls(120, 310, 286),  # i386
    0xC00000B7: _Calls(220, 97, 217),  # aarch64
    0x40000028: _Calls(120, 337, 309),  # arm
}
_MACHINES = ("x86_64", "aarch64")
_IO_URING_SETUP = 425
_CLONE3 = 435  # its flags can't be inspected; libc falls back to clone
_CLONE_NEWUSER = 0x10000000
_WITHOUT_X32_BIT = 0xBFFFFFFF

_LOAD, _AND, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x54, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


def program() -> bytes | None:
    """The compiled filter, or None on a machine whose calls are not listed here."""
    if platform.machine() not in _MACHINES:
        return None
    steps = [_step(_LOAD, _ARCHITECTURE)]
    for architecture, calls in _ARCHITECTURES.items():
        rules = _rules(calls)
        steps += [_step(_IF_EQUAL, architecture, else_skip=len(rules)), *rules]
    return b"".join([*steps, _step(_RETURN, _FAIL_WITH | errno.ENOSYS)])


def _rules(calls: _Calls) -> list[bytes]:
    steps = [_step(_LOAD, _NUMBER), _step(_AND, _WITHOUT_X32_BIT)]
    for call in (_CLONE3, _IO_URING_SETUP, *range(calls.add_key, calls.add_key + 3)):
        steps += [_step(_IF_EQUAL, call, else_skip=1), _step(_RETURN, _FAIL_WITH | errno.ENOSYS)]
    return [
        *steps,
        _step(_IF_EQUAL, calls.clone, then_skip=1),
        _step(_IF_EQUAL, calls.unshare, else_skip=3),
        _step(_LOAD, _FIRST_ARGUMENT),
        _step(_IF_SET, _CLONE_NEWUSER, else_skip=1),
        _step(_RETURN, _FAIL_WITH | errno.EPERM),
        _step(_RETURN, _ALLOW),
    ]


def _step(code: int, value: int, *, then_skip: int = 0, else_skip: int = 0) -> bytes:
    return struct.pack("HBBI", code, then_skip, else_skip, value)
