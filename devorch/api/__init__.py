"""The HTTP API. Its objects are also what commands print with --json."""
