"""Proof that a tree is green: devorch runs the suite itself, and compares it with the base's."""
