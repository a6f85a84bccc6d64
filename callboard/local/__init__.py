"""The whole system on one machine: its servers, its roles, and the demo."""
