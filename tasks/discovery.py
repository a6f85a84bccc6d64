"""Control runs the discovery script once an interval, in a thread: the script may hang."""

import logging
import threading
import time

from pymongo.errors import PyMongoError

from callboard.common.clock import utcnow
from callboard.common.errors import CallboardError
from callboard.fleet import discovery
from callboard.fleet.discovery_script import ask, command_for
from callboard.store import Store
from tasks.dispatch import Dispatcher

log = logging.getLogger(__name__)


def start(store: Store, dispatcher: Dispatcher) -> None:
    if script := store.settings.discovery_script:
        arguments = [command_for(script), store, dispatcher]
        threading.Thread(target=_keep_polling, args=arguments, daemon=True).start()


def _keep_polling(command: list[str], store: Store, dispatcher: Dispatcher) -> None:
    """When the script fails, nothing changes: the workers' records hold its last list."""
    while True:
        try:
            hosts = ask(command)
            dispatcher.send(discovery.follow(store, hosts, now=utcnow()))
        except (CallboardError, OSError, PyMongoError) as error:
            log.warning("discovery.failed", extra={"error": error})
        time.sleep(store.settings.heartbeat_interval)
