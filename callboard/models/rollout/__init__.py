"""Bringing a model's replicas to what is wanted: placement, the planner and `finalize`."""
