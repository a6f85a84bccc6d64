"""Replicas: a process for each loaded model, its runtimes, and the agent's handle on it."""
