"""Several outcomes or classes in each row."""
