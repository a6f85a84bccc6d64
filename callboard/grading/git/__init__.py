"""Hand-ins from git: asked for or due at a deadline, stored first, and fetched by control."""
