"""Batches of Atari environments over ZeroMQ."""
