"""Programs that play other people's. Each prints what it sees, as one line of JSON at a time."""
