"""`python -m benchmarks [NAME...]`. A benchmark is a module here whose `measure` yields figures."""
