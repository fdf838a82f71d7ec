"""Scripted play, and digests of what it shows."""

import hashlib
import sys
from itertools import count

import numpy as np

from benchmarks.chaos import absorb
from envserver_client.protocol.errors import CallOrderError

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


def interrupted(call, place):
    """Run `call`, with a Ctrl-C at the nth point of the client where Python looks for signals."""
    places = count()

    def watch(frame, event, _):
        caller = frame if event == "c_return" else frame.f_back
        ours = caller.f_globals.get("__name__", "").startswith("envserver")
        swallowed = frame.f_code.co_name in ("__del__", "_remove") or frame.f_code.co_flags & 0x20
        if event in ("call", "c_return") and ours and not swallowed and next(places) == place:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        return call()
    except KeyboardInterrupt:
        return None
    finally:
        sys.setprofile(None)


def go_on(envs, actions):
    """What docs/recovery.md says to do after an interrupt."""
    try:
        return envs.recv()
    except CallOrderError:
        return envs.step(actions)
