"""The `reset` and `step` that `AtariVectorEnv.xla()` gives, in ale-py's form."""

from typing import Any

import numpy as np

from envserver.ale.vector_interface import COUNTERS, ALEVectorInterface
from envserver_client.errors import ArgumentError
from envserver_client.options.settings import NEXT_STEP
from envserver_client.xla.arguments import as_array, as_indices
from envserver_client.xla.host import HostFunction, new_handle


def make_functions(envs: Any, ale: ALEVectorInterface) -> tuple[Any, ...]:
    import jax.numpy as jnp

    pool, rows = ale.pool, ale.pool.batch_size
    assert pool.settings["autoreset_mode"] == NEXT_STEP, "as in ale-py, xla() needs NextStep"
    obs, never = np.zeros(envs.observation_space.shape, np.uint8), np.zeros(rows, bool)
    numbers = np.zeros(rows, np.int32)
    infos = dict.fromkeys(("env_id", *COUNTERS), numbers)

    def reset_on_host(seed: Any, mask: Any) -> Any:
        ids = np.arange(pool.num_envs) if mask is None else np.flatnonzero(mask)
        if seed is None or not seed.ndim:
            seed = np.full(len(ids), -1) if seed is None else int(seed) + np.arange(len(ids))
        return ale.reset(ids, seed)

    def step_on_host(actions: Any, strengths: Any) -> Any:
        try:
            ale.waits = True
            ale.send(actions, np.ones(rows) if strengths is None else strengths)
            return ale.recv()
        finally:
            ale.waits = False

    on_reset = HostFunction(pool, reset_on_host, (obs, infos))
    on_step = HostFunction(pool, step_on_host, (obs, numbers, never, never, infos), obs)

    def reset(handle: Any, seed: Any = None, reset_mask: Any = None) -> Any:
        if reset_mask is not None:
            reset_mask = as_array("reset_mask", reset_mask, (pool.num_envs,), "b")
        if seed is not None and (seed := as_indices("seed", seed, None)).ndim > 1:
            raise ArgumentError(f"seed must be a number or a row of them, not {seed.shape}.")
        return on_reset(seed, reset_mask)

    def step(handle: Any, actions: Any) -> Any:
        if not envs.continuous:
            actions = as_indices("The actions", actions, (rows,), "iufb")
            return on_step(actions.astype(np.int32), None)
        # ale-py has JAX work out the direction here, which may round otherwise than NumPy.
        radius, angle, fire = jnp.float32(as_array("The actions", actions, (rows, 3), "iufb")).T
        threshold = envs.continuous_action_threshold
        column, row = (
            1 + jnp.int32(along > threshold) - jnp.int32(along < -threshold)
            for along in (radius * jnp.cos(angle), radius * jnp.sin(angle))
        )
        codes = jnp.asarray(envs.map_action_idx)[column, row, jnp.int32(fire > threshold)]
        return on_step(codes, radius)

    return new_handle(pool._pool), reset, step
