"""Errors that a person can act on, each with its exit status and HTTP status."""


class DevorchError(Exception):
    exit_status = 1
    http_status = 409


class Refused(DevorchError):
    """A valid request that the present state does not allow."""


class Forbidden(DevorchError):
    http_status = 403


class BadInput(DevorchError):
    exit_status = 2
    http_status = 400


class NotFound(BadInput):
    http_status = 404
