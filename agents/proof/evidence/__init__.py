"""One module for each kind of evidence.

Each has `examine(candidate, proof)`, which returns the proof with its findings added, or a refusal.
`prover.py` lists them in order.
"""
