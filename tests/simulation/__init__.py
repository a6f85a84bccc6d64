"""The real rules under a fake clock and seeded faults. See docs/contributing/guarantees.md."""
