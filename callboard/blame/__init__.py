"""Whether a failure was a worker's, or that of the work which it held."""
