"""A pool whose envs run in workers, and what happens when one of them fails."""
