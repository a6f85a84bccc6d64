"""Who may do what: courses and tokens."""
