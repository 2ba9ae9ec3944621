"""Git operations for agents: a private clone, reused worktrees, merges and forge clients."""
