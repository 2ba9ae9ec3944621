"""The only code that writes a status, and the feed that tells of it."""
