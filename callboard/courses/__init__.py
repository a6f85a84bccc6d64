"""What a course's staff set up: its assignments and its files."""
