"""Measuring engines and models on a repository's own history. Start at `session.py`."""
