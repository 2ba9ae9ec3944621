"""Running devorch: its processes, its health, and the demo."""
