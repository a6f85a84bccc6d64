"""Models: their versions, where their replicas run, and how that changes."""
