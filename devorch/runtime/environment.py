"""The DEVORCH_* variables, checked, and the data directory that they name."""

import os
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

import platformdirs
from django.core.exceptions import ImproperlyConfigured
from pydantic import (
    BeforeValidator,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Networks = Annotated[
    list[IPvAnyNetwork], NoDecode, BeforeValidator(lambda text: text.replace(",", " ").split())
]


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DEVORCH_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("devorch"))
    database_url: str = Field("", pattern=r"^(|postgres(ql)?://.*|sqlite://.*)$")
    broker_url: str = Field("", pattern=r"^(|rediss?://.*)$")
    sandbox: Literal["bubblewrap", "none"] = "bubblewrap"
    lease_seconds: PositiveFloat = 30
    worker_threads: PositiveInt = 100
    parallel_suites: PositiveInt = Field(default_factory=lambda: max(1, (os.cpu_count() or 1) // 2))
    outage_seconds: PositiveFloat = 1800
    min_free_mb: int = 1024
    retention_days: PositiveInt = 90
    machine: str = Field("", pattern=r"^(|[A-Za-z0-9][\w.-]{0,62})$")
    public_url: HttpUrl | None = None
    trusted_proxies: Networks = Field("127.0.0.1, ::1", validate_default=True)
    github_token: SecretStr = SecretStr("")
    github_url: HttpUrl = HttpUrl("https://api.github.com")
    github_app_id: str = ""
    github_app_key: SecretStr = SecretStr("")
    gitea_url: HttpUrl | None = None
    gitea_token: SecretStr = SecretStr("")
    webhook_url: HttpUrl | None = None
    webhook_secret: SecretStr = SecretStr("")
    on_demand: bool = False  # set by a command for the workers that it starts


def _with_verified_tls(url: str) -> str:
    """Make a rediss:// URL verify certificates by default, which kombu does not."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(parts.query))
    return parts._replace(query=urlencode(options)).geturl()


def read_environment() -> Environment:
    try:
        environment = Environment()
    except ValidationError as error:
        problems = (f"DEVORCH_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise ImproperlyConfigured("\n".join(problems)) from None
    if environment.webhook_url and not environment.webhook_secret.get_secret_value():
        raise ImproperlyConfigured(
            "DEVORCH_WEBHOOK_URL needs DEVORCH_WEBHOOK_SECRET, to sign with."
        )
    public = environment.public_url
    if public and (public.path != "/" or public.query or public.fragment or public.username):
        raise ImproperlyConfigured(
            "DEVORCH_PUBLIC_URL must be only a scheme, a host and perhaps a port, such as "
            "https://devorch.example.com. devorch cannot be served under a path."
        )
    if bool(environment.github_app_id) != bool(environment.github_app_key.get_secret_value()):
        raise ImproperlyConfigured("Set both DEVORCH_GITHUB_APP_ID and DEVORCH_GITHUB_APP_KEY.")
    environment.home = environment.home.expanduser().resolve()
    environment.broker_url = _with_verified_tls(environment.broker_url)
    return environment


def open_home(home: Path) -> str:
    """Create the data directory on first use, and keep it private. Returns its secret key."""
    key_file = home / "secret-key"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        _make_private(home)
        if not key_file.exists():
            # A hard link creates the file atomically, however many processes start together.
            with tempfile.NamedTemporaryFile("w", dir=home) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.link(draft.name, key_file)
        return key_file.read_text()
    except OSError as error:
        message = f"The data directory {home} cannot be used: {error.strerror}. Set DEVORCH_HOME."
        raise ImproperlyConfigured(message) from None


def _make_private(home: Path) -> None:
    details = home.stat()
    is_ours = os.geteuid() in (0, details.st_uid)
    # Allow group access to another user's folder, such as a cluster's volume: we rely on it.
    if not details.st_mode & (0o077 if is_ours else 0o007):
        return
    if not is_ours or details.st_mode & stat.S_ISVTX:
        raise ImproperlyConfigured(
            f"Other users can read the data directory {home}, and it is not devorch's to close. "
            f"Set DEVORCH_HOME to a folder of its own, such as {home / 'devorch'}."
        )
    home.chmod(0o700)


def make_private_file(file: Path) -> None:
    """Create or restrict a file, such as a SQLite database, so that only its owner reads it."""
    with suppress(OSError):  # SQLite reports the problem when it opens the file
        if not file.exists():
            file.touch(0o600)
        file.chmod(0o600)
