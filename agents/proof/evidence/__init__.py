"""One module for each kind of evidence.

Each has `examine(candidate, proof)`, which returns the proof so far with its own findings added,
or a refusal. `prover.py` lists them in order.
"""
