"""Adding and removing a model's versions, and getting their files."""
