"""Small tools with no knowledge of jobs or models: errors, limits, time, ids, text, archives."""
