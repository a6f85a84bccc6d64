"""Readers of autograders' results. Student code may have written any of it, so none is trusted."""
