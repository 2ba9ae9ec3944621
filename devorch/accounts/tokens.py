"""Issuing and checking API tokens. They are long and random, so a fast hash is enough."""

import hashlib
import secrets

from django.contrib.auth.models import User

from devorch.models import ApiToken
from devorch.runtime.masking import sanitize

PREFIX_LENGTH = 14


def issue_token(user: User, name: str = "") -> str:
    token = f"devorch_{secrets.token_hex(24)}"
    name = " ".join(sanitize(name).split())[:100]
    ApiToken.objects.create(
        user=user, name=name, prefix=token[:PREFIX_LENGTH], digest=_digest(token)
    )
    return token


def owner_of(token: str) -> User | None:
    return User.objects.filter(api_tokens__digest=_digest(token), is_active=True).first()


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
