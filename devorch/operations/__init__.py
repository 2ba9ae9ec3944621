"""Running devorch: its processes, its health checks and its reports."""
