"""Copying a Broadway server's data, with its ids."""
