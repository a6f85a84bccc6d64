"""The fleet at a glance: what the dashboard, `callboard status` and the metrics all tell."""
