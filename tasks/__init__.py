"""The Celery app, the sending of messages, and the tasks that control runs."""
