"""Running the prover and the reviewing agent for a run."""
