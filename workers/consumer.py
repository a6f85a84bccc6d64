"""A worker host's Celery consumer: `python -m workers.consumer QUEUE THREADS`.

Its tasks only pass the word to the agent, so it can crash or be restarted with no job disturbed.
"""

import sys

from callboard.settings import Settings, logs
from tasks.app import consume, make_app
from tasks.names import NUDGE, SETTLE_REPLICAS, TICKET
from workers import agent_socket


def main(queue: str, threads: int) -> None:
    settings = Settings.from_env()
    logs.configure("consumer", settings)
    app = make_app(settings.broker)

    @app.task(name=TICKET)
    def ticket() -> None:
        agent_socket.call("work")

    @app.task(name=NUDGE)
    def nudge() -> None:
        agent_socket.call("nudge")

    @app.task(name=SETTLE_REPLICAS)
    def settle_replicas(model_id: str) -> None:
        agent_socket.call("settle", model_id)

    consume(app, "consumer", [queue], threads)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
