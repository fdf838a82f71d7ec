"""Brokers on a Ray cluster. Ray places and restarts them; steps do not pass through it."""
