"""Pull requests: opening them, what people decide about them, and following them to the end."""
