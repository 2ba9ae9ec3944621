from datetime import timedelta
from pathlib import Path
from typing import Any

import dj_database_url

from devorch.runtime.environment import make_private_file, open_home, read_environment

ENV = read_environment()
HOME = ENV.home
SECRET_KEY = open_home(HOME)
DEBUG = False

INSTALLED_APPS = [
    "devorch",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_celery_beat",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

database: dict[str, Any] = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HOME / "devorch.sqlite3",
}
if ENV.database_url:
    database = dict(dj_database_url.parse(ENV.database_url, conn_health_checks=True))
if "sqlite" in database["ENGINE"]:
    if ENV.database_url:
        make_private_file(Path(database["NAME"]))
    database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",  # a reader that starts to write would fail without waiting
        "timeout": 60,
        # With less than FULL, a power cut could lose a reservation whose call was made.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    }
else:
    from devorch.runtime.postgres import Connection

    # A few connections serve hundreds of agents, since none keeps one while it waits. Idle ones
    # close soon, because PgBouncer by default has only 20 for all processes together.
    pool: dict[str, Any] = {"min_size": 1, "max_size": 4, "max_idle": 5, "timeout": 15}
    # Left alone, the pool doubles its pauses, and finds the database long after its return.
    pool |= {"reconnect_timeout": 2, "reconnect_failed": lambda pool: pool.check()}
    ours = {"pool": pool | {"connection_class": Connection}, "connect_timeout": 10}
    database["OPTIONS"] = ours | database.get("OPTIONS", {})
    database["DISABLE_SERVER_SIDE_CURSORS"] = True  # a pooler may switch connections under one
DATABASES = {"default": database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

USE_I18N = False
TIME_ZONE = "UTC"

ROOT_URLCONF = "devorch.urls"
MIDDLEWARE = [
    "devorch.web.proxies.public_address",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
package = Path(__file__).parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # In a wheel they are inside the package, and in a checkout beside it.
        "DIRS": [] if (package / "templates").exists() else [package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["devorch.web.filters"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # served from the installed packages, with no collectstatic

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if public := ENV.public_url:
    ALLOWED_HOSTS.append(str(public.host))
    CSRF_TRUSTED_ORIGINS = [str(public).rstrip("/")]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = public.scheme == "https"
# Cookies ignore ports, and users run their own Django projects on localhost too.
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "devorch_session", "devorch_csrf"
CSRF_FAILURE_VIEW = "devorch.web.submissions.expired"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

LOGIN_URL, LOGIN_REDIRECT_URL, LOGOUT_REDIRECT_URL = "login", "projects", "login"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}"}
    for name in ("MinimumLengthValidator", "CommonPasswordValidator")
]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "devorch.web.proxies.client_address"
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "registration/locked.html"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["devorch.api.authentication.BearerToken"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["devorch.api.parsers.Json"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "devorch.api.errors.explain",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "devorch",
    "VERSION": "1",
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SCHEMA_PATH_PREFIX": "/api/projects/{project}",
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": [],  # which leaves each enum inline
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"()": "devorch.runtime.logs.Formatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "devorch": {"level": "INFO"},
        "django.request": {"level": "ERROR"},
        "psycopg.pool": {"level": "ERROR"},
    },
}
