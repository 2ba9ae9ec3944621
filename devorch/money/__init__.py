"""Reservations and the ledger. It raises errors such as CapSpent, and callers start any hold."""
