"""The coding agents. They reach the world only through `agents.io.AgentIO`."""

import devorch.renamed  # noqa: F401  (keeps this package's released modules importable)
