"""Running devorch: its processes, its health, its reports, and the demos."""
