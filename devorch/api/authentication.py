"""Bearer token authentication for the API."""

from django.contrib.auth.models import User
from rest_framework import exceptions
from rest_framework.authentication import TokenAuthentication

from devorch.accounts.tokens import owner_of


class BearerToken(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        if user := owner_of(key):
            return user, None
        raise exceptions.AuthenticationFailed("Unknown or revoked. `devorch token` makes a token.")
