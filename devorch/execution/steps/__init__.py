"""The steps of a run, in order: prepare, work, commit, push. `review/opening.py` has the last."""
