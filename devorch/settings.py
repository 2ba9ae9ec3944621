from typing import Any

import dj_database_url

from devorch.environment import open_home, read_environment

ENV = read_environment()
HOME = ENV.home
SECRET_KEY = open_home(HOME)
DEBUG = False

INSTALLED_APPS = [
    "devorch",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django_celery_beat",
]

database: dict[str, Any] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HOME / "devorch.sqlite3",
}
if ENV.database_url:
    database = dict(dj_database_url.parse(ENV.database_url, conn_health_checks=True))
if "sqlite" in database["ENGINE"]:
    database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",  # a reader that turns writer would fail without waiting
        "timeout": 60,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }
else:
    # A few connections serve hundreds of agents, since none holds one while it waits.
    pool = {"min_size": 1, "max_size": 8, "timeout": 15}
    database["OPTIONS"] = {"pool": pool, "connect_timeout": 10, **database.get("OPTIONS", {})}
DATABASES = {"default": database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

USE_I18N = False
TIME_ZONE = "UTC"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"()": "devorch.logs.Formatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"devorch": {"level": "INFO"}},
}
