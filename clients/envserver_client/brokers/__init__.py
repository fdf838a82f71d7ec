"""Finding brokers, and asking them for workers."""
