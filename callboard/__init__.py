"""Callboard's rules and records. The public Python API is `callboard.client` alone."""

__version__ = "0.1.0"
