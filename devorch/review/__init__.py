"""Pull requests: opening them, what people decide about them, and the merge queue."""
