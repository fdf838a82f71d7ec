"""How many cores one learner can keep busy, calculated from CPU time. It needs Linux.

Wall time on a small machine says little about a large one. So the pools have many threads, the
learner sleeps between `send` and `recv`, and the envs' CPU time is divided by the learner's.
"""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import envserver
from benchmarks.contenders import STICKY
from benchmarks.plan import TYPICAL_GAME, Plan
from benchmarks.report import table
from envserver import RemoteVectorEnv

THREADS, WORKERS = 32, 8
_STEPS = 40
_OUT = {"none": "", "send": ", `send(out=)`", "recv": ", `recv(out=)`"}


def _seconds(pid: int) -> dict[int, float]:
    """By thread."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return {
        int(task.name): int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks
    }


def _playing_seconds(envs: RemoteVectorEnv) -> float:
    if workers := envs.stats()["workers"]:
        return sum(sum(_seconds(worker["pid"]).values()) for worker in workers)
    return time.process_time() - time.thread_time()


def _costs(envs: RemoteVectorEnv, given: str, pause: float) -> tuple[float, float, float]:
    """CPU seconds a step: of the envs, of the learner's thread, and of its busiest receiver."""
    out = np.zeros(envs.observation_space.shape or (), np.uint8)
    sent, received = ({"out": out} if given == call else {} for call in ("send", "recv"))
    own, script = 0.0, [envs.action_space.sample() for _ in range(_STEPS)]
    for actions in script[:2]:
        envs.send(actions, **sent)
        _held = envs.recv(**received)  # a learner holds one batch while it asks for the next
    playing, before = _playing_seconds(envs), _seconds(os.getpid())
    for actions in script:
        own -= time.thread_time()
        envs.send(actions, **sent)
        own += time.thread_time()
        time.sleep(pause)
        own -= time.thread_time()
        _held = envs.recv(**received)
        own += time.thread_time()
    playing, after = _playing_seconds(envs) - playing, _seconds(os.getpid())
    others = after.keys() & before.keys() - {threading.get_native_id()}
    helper = max(after[k] - before[k] for k in others) if envs.stats()["workers"] else 0.0
    return playing / _STEPS, own / _STEPS, helper / _STEPS


def _warm_up(envs: RemoteVectorEnv, steps: int) -> float:
    """Returns the seconds of a slow step."""
    envs.reset(seed=0)
    envs.action_space.seed(0)
    times = []
    for _ in range(max(1, steps)):
        started = time.perf_counter()
        envs.step(envs.action_space.sample())
        times.append(time.perf_counter() - started)
    return max(times[-20:])


def cores(plan: Plan) -> str:
    game, size = (plan.games or [TYPICAL_GAME])[0], (plan.num_envs or [1024])[0]
    options: dict[str, Any] = {"repeat_action_probability": STICKY, "timeout": 600}
    pools: dict[str, Callable[[], RemoteVectorEnv]] = {
        f"{THREADS} threads in process": lambda: envserver.make(
            game, size, num_workers=0, num_threads=THREADS, **options
        ),
        f"{WORKERS} workers with keys": lambda: envserver.connect(
            plan.address, game, size, num_workers=WORKERS, num_threads=THREADS // WORKERS, **options
        ),
    }
    rows = []
    for name, open_pool in pools.items():
        with open_pool() as envs:
            pause = 1.3 * _warm_up(envs, min(plan.timing.warm_up, 200))
            for given, label in _OUT.items():
                runs = [_costs(envs, given, pause) for _ in range(plan.runs)]
                playing, own, helper = (1e6 * median(each) for each in zip(*runs, strict=True))
                busy = playing / max(own, helper)
                rows.append([name + label, playing / size, own, helper or "", busy])
    costs = "An env's step, µs", "The learner's thread, µs", "Its busiest receiver, µs"
    return table([f"{size:,} envs of {game}", *costs, "Cores kept busy"], rows)
