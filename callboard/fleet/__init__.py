"""Workers: who is registered, who is alive, and who may be given work."""
