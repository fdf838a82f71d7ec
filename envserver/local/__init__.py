"""Pools whose envs run in the learner's own process, on threads."""
