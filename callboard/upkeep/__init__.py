"""Work that spans the subjects below it: sweeps, a worker's life cycle, events and backups."""
