"""Small differences in speed, from many short laps in pairs. Both of a pair do the same work."""

import statistics
import time
from collections.abc import Callable

import numpy as np

from envserver import RemoteVectorEnv
from envserver_client.remote import journal


def lap(envs: RemoteVectorEnv, seed: int, between: Callable[[], None] = lambda: None) -> float:
    """Steps/s over one whole period of the journal, so that each lap has one snapshot in it."""
    rng = np.random.default_rng(seed)
    choices = len(envs.call("get_action_meanings")[0])
    script = rng.integers(choices, size=(journal.STEPS + 1, envs.num_envs))
    started = time.perf_counter()
    for actions in script:
        envs.step(actions)
        between()
    return script.size / (time.perf_counter() - started)


def compare(name: str, ours: Callable[[int], float], base: Callable[[int], float], n: int) -> None:
    """Laps in pairs, which take turns to go first."""
    pairs = [
        (ours(seed), base(seed)) if seed % 2 else (base(seed), ours(seed))[::-1]
        for seed in range(n)
    ]
    low, middle, high = statistics.quantiles([a / b for a, b in pairs])
    rate, base_rate = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"{name}: {rate:,.0f} steps/s against {base_rate:,.0f}; "
        f"median ratio {middle:.3f}, quartiles {low:.3f} and {high:.3f}"
    )
