"""Scripted play, and digests of what it shows."""

import hashlib

import numpy as np

from benchmarks.chaos import absorb

ENGINES = ["native", "ale"]
STICKY = {"repeat_action_probability": 0.25, "info_ram": True}


def digest(*results):
    hashed = hashlib.sha256()
    absorb(hashed, results)
    return hashed.hexdigest()


def script(envs, steps, seed=0):
    return np.random.default_rng(seed).integers(
        envs.single_action_space.n, size=(steps, envs.num_envs)
    )


def play(envs, steps, seed=0):
    """The digest of the next steps, under random actions."""
    return digest([digest(envs.step(actions)) for actions in script(envs, steps, seed)])
