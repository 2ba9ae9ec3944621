"""The meter: a proxy between an outside engine and the model that enforces the budget."""
