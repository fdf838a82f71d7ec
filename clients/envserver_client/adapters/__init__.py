"""Thin faces for the learner libraries. Each is imported by name."""
