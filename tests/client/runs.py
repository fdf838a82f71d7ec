"""Scripted play, and digests of what it shows."""

import hashlib
import sys
from inspect import CO_GENERATOR
from itertools import count

import numpy as np

from benchmarks.chaos import absorb
from envserver_client.errors import CallOrderError

ENGINES = ["native", "ale"]
STICKY = {"repeat_action_probability": 0.25, "info_ram": True}
_EVENTS = "call", "return", "c_return"
_FINALIZERS = "__del__", "_remove", "_xla_gc_callback"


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


def at_point(call, point, handler):
    """Run `call`, and `handler` at the nth point of our code where Python may look for signals.

    Those are the starts and ends of calls. Returns the call's result and its count of points.
    """
    points = count()

    def watch(frame, event, _):
        caller = frame if event == "c_return" else frame.f_back
        ours = caller.f_globals.get("__name__", "").startswith("envserver")
        swallowed = frame.f_code.co_name in _FINALIZERS or frame.f_code.co_flags & CO_GENERATOR
        if event in _EVENTS and ours and not swallowed and next(points) == point:
            handler()

    sys.setprofile(watch)
    try:
        result = call()
    finally:
        sys.setprofile(None)
    return result, next(points)


def ctrl_c():
    raise KeyboardInterrupt


def interrupted(call, point):
    """The result of `call`, or None if there is a Ctrl-C at that point of it."""
    try:
        return at_point(call, point, ctrl_c)[0]
    except KeyboardInterrupt:
        return None


def go_on(envs, actions):
    """What docs/api.md says to do after an interrupt."""
    try:
        return envs.recv()
    except CallOrderError:
        return envs.step(actions)
