"""Bringing a model's replicas to what is wanted: placement, the planner and `finalize`.

The planner turns a model's document and the live workers into the next step. That goes out as a
Celery chord: a task on each chosen worker's private queue, then `finalize`. Each heartbeat's reply
also lists the replicas that the worker should have, so a lost chord costs one heartbeat interval.
The state is always derived from what is wanted and from the replicas, so a late report can't undo
an undeploy.
"""
