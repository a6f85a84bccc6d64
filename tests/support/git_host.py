"""A real git host on loopback: `git http-backend` behind a small server with Basic auth."""

import base64
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.programs import cannot_run

USER, SECRET = "robot", "s3cret/t0ken"
BASIC = base64.b64encode(f"{USER}:{SECRET}".encode()).decode()
_ENV = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


def git(folder, *arguments, stdin=b""):
    env = {"PATH": os.environ["PATH"], **_ENV}
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=env, input=stdin, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        host.asked.append(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        host.gate(body)
        if host.trouble == "hang up":
            return
        if host.trouble:  # a status, with a page that repeats what it was sent
            headers = {"Location": host.moved_to + self.path, "Content-Type": "text/plain"}
            self._send(host.trouble, headers, str(self.headers).encode())
        elif self.headers.get("Authorization") != f"Basic {BASIC}":
            self._send(401, {"WWW-Authenticate": 'Basic realm="git"'}, b"")
        else:
            self._serve(body)

    def do_POST(self):
        self.do_GET()

    def _serve(self, body):
        path, _, query = self.path.partition("?")
        env = {
            **_ENV,
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": USER,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        if self.server.cuts_packs and b"packfile" in content:
            content = content[: len(content) // 2]
        self._send(int(headers.pop("Status", "200")[:3]), headers, content)

    def _send(self, status, headers, content):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class GitHost(ThreadingHTTPServer):
    """Set `trouble` to a status or to `hang up`. `gate` is called with each request's body."""

    request_queue_size = 128

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.asked = root, []
        self.trouble, self.moved_to, self.gate = None, "", lambda body: None
        self.cuts_packs = False
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pattern = f"{self.url}/cs1/{{student}}.git"
        self.settings = {
            "git_sources": f"{self.url}/{{course}}/",
            "git_credentials": self.url.replace("//", f"//{USER}:{SECRET.replace('/', '%2F')}@"),
        }

    def handle_error(self, *_):
        """A client that meets a limit hangs up."""

    def repository(self, name, *options):
        folder = self.root / "cs1" / f"{name}.git"
        if not folder.exists():
            folder.mkdir(parents=True)
            git(folder, "init", "-q", "--bare", "--template=", "--initial-branch=main", *options)
        return folder

    def push(self, name, files, *, branch="main", force=False, date=1_700_000_000):
        """A commit of just these files, each its text or a mode and that. Gives its hash."""
        folder = self.repository(name)
        script = f"commit refs/heads/{branch}\nmark :1\ncommitter A <a@b> {date} +0000\ndata 0\n"
        if not force and (folder / "refs/heads" / branch).exists():
            script += f"from refs/heads/{branch}^0\n"
        stream = f"{script}deleteall\n".encode()
        for path, file in files.items():
            mode, data = file if isinstance(file, tuple) else ("100644", file)
            data = data if isinstance(data, bytes) else data.encode()
            if mode == "160000":
                stream += b"M 160000 %s %s\n" % (data, path.encode())
            else:
                stream += f"M {mode} inline {path}\ndata {len(data)}\n".encode() + data + b"\n"
        return git(folder, "fast-import", "--quiet", "--force", stdin=stream + b"\nget-mark :1\n")

    def collect_garbage(self, name):
        git(self.repository(name), "gc", "-q", "--prune=now")


@contextmanager
def git_host(root):
    if not shutil.which("git"):
        cannot_run("git is not installed")
    with GitHost(root) as host:
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()
