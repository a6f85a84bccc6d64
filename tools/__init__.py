"""Tools for working on Callboard. They are not installed with it."""
