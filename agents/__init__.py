"""The coding agents. They reach the world only through `agents.io.AgentIO`."""
