"""`as-student`: asks the worker to run a command, and carries its input and output.

The command gets pipes, never the caller's own files, which it could reopen and read.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import socket
import sys
import threading

SOCKET = "/opt/callboard/as-student.socket"
FAILED = 125


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="as-student", description="Run a command in a fresh copy of the student's files."
    )
    parser.add_argument("--keep", action="store_true", help="keep its files for later commands")
    parser.add_argument("--timeout", type=float, metavar="SECONDS")
    parser.add_argument("--memory", metavar="SIZE", help="such as 64m")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if arguments.command[:1] == ["--"]:
        del arguments.command[0]
    if not arguments.command:
        parser.error("give a command")
    return arguments


def _carry(source: int, target: int) -> None:
    with contextlib.suppress(OSError), os.fdopen(target, "wb") as out:
        while chunk := os.read(source, 65536):
            out.write(chunk)
            out.flush()
    os.close(source)  # so that a writer learns that nobody reads


def main() -> int:
    request = json.dumps(vars(_arguments()))
    with socket.socket(socket.AF_UNIX) as worker:
        worker.connect(SOCKET)
        worker.sendall(request.encode() + b"\n")
        _, (stdin, stdout, stderr), _, _ = socket.recv_fds(worker, 1, 3)
        threading.Thread(target=_carry, args=(0, stdin), daemon=True).start()
        errors = threading.Thread(target=_carry, args=(stderr, os.dup(2)))
        errors.start()
        _carry(stdout, 1)
        errors.join()
        code, message = json.loads(worker.makefile().readline())
    if message:
        print(f"as-student: {message}", file=sys.stderr)
    return int(code)


if __name__ == "__main__":
    sys.exit(main())
