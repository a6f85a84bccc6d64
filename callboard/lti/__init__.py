"""LTI Advantage: an LMS signs people in, lists its roster, and is sent the grades."""
