"""Autograders: what kind a folder holds, how it is run, and what its results are worth."""
