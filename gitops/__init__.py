"""Git for agents: a private workspace, reused worktrees, merges and pull request providers."""
