"""TLS for web, which follows a renewed certificate without a restart."""

import logging
import socket
import ssl

from callboard.common.errors import Invalid
from callboard.processes.tls import KeyPair

log = logging.getLogger(__name__)


class RenewingContext:
    """Stands in for an `SSLContext`, and reads the files again whenever they have changed."""

    def __init__(self, pair: KeyPair) -> None:
        self._pair = pair
        self._read_at = pair.changed_at()
        self._context = pair.context()

    def wrap_socket(self, client: socket.socket, **_: object) -> ssl.SSLSocket:
        if (changed_at := self._pair.changed_at()) != self._read_at:
            self._read_at = changed_at
            try:
                self._context = self._pair.context()
            except Invalid as error:  # such as a new certificate whose key is yet to come
                log.warning("certificate.unusable", extra={"error": error})
        # The first read shakes hands, where gunicorn limits the wait and handles a failure.
        return self._context.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
