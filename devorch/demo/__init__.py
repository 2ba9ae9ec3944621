"""`devorch demo`: a smoke test with noop agents, then a proof on a scripted model."""
