"""Proof of a tree: a list of findings, with one module in `evidence/` for each kind."""
