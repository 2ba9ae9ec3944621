"""The Django project and app. docs/architecture.md has the map."""

from devorch.renamed import keep_old_modules_importable

__version__ = "0.1.0"

keep_old_modules_importable()
