"""A model's files: their layout, their zip, and fetching them from the Hugging Face Hub."""
