"""Plans: draft stories that the planner or an import writes, and that a maintainer accepts."""
