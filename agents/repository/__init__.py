"""Read the text of a repository's set-up for agents: notes, rules, skills and sub-agents."""
