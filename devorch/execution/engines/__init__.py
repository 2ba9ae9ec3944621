"""Setting up a run's engine, with its journal, its account and its meter."""
