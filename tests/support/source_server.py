"""A web server on loopback, for models to be downloaded from."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        page = self.server.pages.get(self.path)
        body = page if isinstance(page, bytes) else b""
        self.send_response({bytes: 200, str: 302}.get(type(page), 404))
        if isinstance(page, str):
            self.send_header("Location", page)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def source_server():
    """`pages` maps a path to its bytes, or to the address that it redirects to."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.pages, server.asked = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
