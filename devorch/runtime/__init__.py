"""What every process stands on: the database, the broker, leases, locks and logs."""
