"""Prove a git tree: run checks and tests, and collect findings. Start at `prover.py`."""
