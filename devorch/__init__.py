"""The Django project and app. docs/architecture.md has the map."""
