"""A webhook receiver on loopback. Its port is reserved at once, and refuses until `listen`."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append((self.path, dict(self.headers), body))
        self.server.answer(self)

    def log_message(self, *_):
        pass


def answering(status, **headers):
    def answer(handler):
        handler.send_response(status)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()

    return answer


class Receiver(ThreadingHTTPServer):
    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/hook?from=callboard"
        self.answer = answer or answering(204)
        self.calls = []
        self.closing = threading.Event()
        self._listening = False

    def listen(self):
        self.server_activate()
        self._listening = True
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def listen_with(self, certificate):
        """Over HTTPS, with a certificate from trustme."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return self.listen()

    def events(self):
        return [json.loads(body) for _, _, body in self.calls]

    def __exit__(self, *_):
        self.closing.set()
        if self._listening:
            self.shutdown()
        self.server_close()
