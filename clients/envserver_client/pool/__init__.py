"""A pool of envs as the client holds it: its steps, its observations and its results."""
