"""Clients and prices for the model APIs, shared by the builtin loop and the meter."""
