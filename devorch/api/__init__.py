"""The HTTP API. Commands use its serializers for their --json output too."""
