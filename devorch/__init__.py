"""The Django project and app. docs/architecture.md has the map."""

__version__ = "0.1.0"
