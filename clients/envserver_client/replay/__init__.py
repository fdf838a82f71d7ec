"""Replay memory that keeps each frame once, compressed."""
