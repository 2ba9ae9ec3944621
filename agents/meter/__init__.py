"""The proxy through which an outside engine reaches the model, and pays for each call first."""
