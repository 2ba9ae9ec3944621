"""Agents at work: activation, claims, and the steps of a run up to its push."""
