"""Signing in at a campus's sign-on, by OpenID Connect."""
