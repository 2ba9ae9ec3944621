"""Reservations and the ledger. This code raises, and its callers start holds."""
