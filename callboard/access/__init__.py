"""Who may do what: courses, their tokens, sign-in sessions and the audit record."""
