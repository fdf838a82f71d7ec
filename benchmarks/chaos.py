"""A learner under a seeded storm of faults must see the bytes of an undisturbed one.

The seed fixes the calls, and which fault is let loose before which call. Where exactly it lands is
up to the scheduler, as it is in life.
"""

import argparse
import hashlib
import logging
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import envserver
from benchmarks.faults import Broker, FaultyRelay, Mishap, pause
from envserver import RemoteVectorEnv
from envserver.transport.keyring import Keyring

SHARES = {
    **{"drop": 18, "delay": 17, "duplicate": 17, "cut": 17, "stall": 1},
    **{"kill": 12, "suspend": 5, "restart": 3},
    **{"pause learner": 3, "pause broker": 2, "pause workers": 2, "pause all": 3},
}
"""Of every hundred faults. A suspended worker stays so, and a paused process is resumed."""

_LEASE = 2.0
_TIMEOUT = 20.0

_GAMES = ["Breakout", "Seaquest", "Qbert", "SpaceInvaders", "MsPacman", "Enduro"]
_OPTIONS = {
    "repeat_action_probability": 0.25,
    "episodic_life": True,
    "after_life_loss": "continue",
    "max_episode_frames": 1500,
    "info_ram": True,
    "timeout": _TIMEOUT,
}


@dataclass
class Outcome:
    digest: str
    undisturbed: str
    struck: Counter[str]
    stats: Mapping[str, Any]
    steps: int
    """Of the undisturbed run."""


def absorb(digest: Any, value: Any) -> None:
    """Add a result to a hash: every array, at any depth."""
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, np.ndarray) and value.dtype != object:
        digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
    elif isinstance(value, list | tuple | np.ndarray):
        for item in value:
            absorb(digest, item)
    else:
        digest.update(repr(value).encode())


def play(envs: RemoteVectorEnv, seed: int, calls: int, before: Callable[[int], None]) -> str:
    """Mostly steps, and now and then each other call that changes an env. Returns their digest."""
    rng, digest, count = np.random.default_rng(seed), hashlib.sha256(), envs.num_envs
    absorb(digest, envs.reset(seed=seed))
    snapshot = envs.snapshot()
    for call in range(calls):
        before(call)
        actions, kind = rng.integers(18, size=count), rng.integers(100)
        some = rng.permutation(count)[: rng.integers(1, count)]
        result: Any = None
        if kind == 0:
            result = envs.reset(options={"reset_mask": np.isin(np.arange(count), some)})
        elif kind == 1:
            snapshot = envs.snapshot()
        elif kind == 2:
            result = envs.restore(snapshot[int(some[0])])
        elif kind == 3:
            envs.set_attr("clip_rewards", bool(actions[0] % 2), some)
        elif kind < 30 and len(some) > 1:  # several steps in flight to one worker
            groups = np.array_split(some, min(len(some), 4))
            for ids in groups:
                envs.send(actions[ids], ids)
            result = [envs.recv() for _ in groups]
        elif kind < 40:
            envs.send(actions)
            result = envs.recv()
        elif kind < 46:
            result = envs.step(actions[some], some)
        else:
            result = envs.step(actions)
        absorb(digest, result)
    return digest.hexdigest()


class Storm:
    """Lets loose a fault every few calls, while the learner goes on."""

    def __init__(self, faults: Mapping[str, int], seed: int, gap: int, long_pause: float) -> None:
        self._long_pause = long_pause
        self._rng = rng = random.Random(seed)
        kinds = list(Counter(faults).elements())
        rng.shuffle(kinds)
        self._plan: dict[int, list[str]] = {}
        call = 0
        for kind in kinds:
            if rng.random() > 0.15 or len(self._plan.get(call, ())) != 1:  # else two at once
                call += rng.randint(1, 2 * gap)
            self._plan.setdefault(call, []).append(kind)
        self.calls = call + 2 * gap + 10
        self._signalled: Counter[str] = Counter()
        self._running: Future[None] | None = None

    def rage(self, envs: RemoteVectorEnv, seed: int, broker: Broker, relay: FaultyRelay) -> str:
        self._broker, self._relay = broker, relay
        with ThreadPoolExecutor(1) as self._thread:
            return play(envs, seed, self.calls, self._before)

    @property
    def struck(self) -> Counter[str]:
        return self._signalled + self._relay.struck

    def _before(self, call: int) -> None:
        if self._running and (call in self._plan or call == self.calls - 10):
            self._running.result()
        if call in self._plan:
            self._running = self._thread.submit(self._strike, self._plan[call])

    def _strike(self, kinds: list[str]) -> None:
        rng = self._rng
        for place, kind in enumerate(kinds):
            # The first lands inside a step, and the second inside the recovery from the first.
            time.sleep(rng.uniform(0, 1.0 if place else 0.003))
            if kind == "restart":
                self._broker.restart()
            elif kind.startswith("pause"):
                self._pause(kind)
            elif kind in ("kill", "suspend"):
                self._signal(signal.SIGKILL if kind == "kill" else signal.SIGSTOP, rng.random())
            else:
                self._relay.waiting.append(Mishap(kind, rng.random() < 0.5, rng.uniform(0, 0.4)))
                continue
            self._signalled[kind] += 1

    def _pause(self, kind: str) -> None:
        """Some outlast the lease, and the first that includes the learner outlasts its timeout."""
        broker = psutil.Process(self._broker.process.pid)
        groups = {
            "pause learner": [os.getpid()],
            "pause broker": [broker.pid],
            "pause workers": [worker.pid for worker in broker.children()],
        }
        groups["pause all"] = [pid for group in groups.values() for pid in group]
        seconds = self._rng.choice((0.05, 0.3, 0.7, 1.25 * _LEASE))
        if os.getpid() in groups[kind] and not self._signalled[kind]:
            seconds = self._long_pause
        pause(groups[kind], seconds)

    def _signal(self, number: int, which: float) -> None:
        for _ in range(1000):
            try:
                workers = psutil.Process(self._broker.process.pid).children()
                sound = [each for each in workers if each.status() not in ("zombie", "stopped")]
                return sound[int(which * len(sound))].send_signal(number)
            except (IndexError, psutil.NoSuchProcess):
                time.sleep(0.01)
        raise RuntimeError("No worker came up to be struck.")


def run(
    faults: Mapping[str, int],
    seed: int,
    gap: int,
    num_envs: int,
    long_pause: float = _TIMEOUT + 1,
    threads: int = 1,
    keys: Path | None = None,
    **options: Any,
) -> Outcome:
    """`gap` is the mean number of calls between faults. `keys` is a folder to make them in."""
    games = [_GAMES[env % len(_GAMES)] for env in range(num_envs)]
    options = {**_OPTIONS, "full_action_space": True, **options}
    storm = Storm(faults, seed, gap, long_pause)
    config: dict[str, Any] = {"lease": _LEASE}
    if keys:
        Keyring(keys / "keys").add_client("learner", keys / "learner.key")
        config["keys"], options["key"] = str(keys / "keys"), keys / "learner.key"
    with Broker(**config) as broker, FaultyRelay(broker.ports) as relay:
        with envserver.connect(broker.address, games, num_workers=1, **options) as envs:
            undisturbed = play(envs, seed, storm.calls, lambda call: None)
            steps = envs.stats()["steps"]
        with envserver.connect(
            relay.address, games, num_workers=2, num_threads=threads, **options
        ) as envs:
            digest = storm.rage(envs, seed, broker, relay)
            return Outcome(digest, undisturbed, storm.struck, envs.stats(), steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--autoreset-mode", default="next_step")
    parser.add_argument("--threads", type=int, default=1, help="of each worker")
    parser.add_argument("--num-envs", type=int, default=len(_GAMES))
    parser.add_argument("--keys", action="store_true")
    parser.add_argument("--relay", action="store_true", help="go through the broker's port")
    parser.add_argument("--verbose", action="store_true", help="show each recovery's warning")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO if args.verbose else logging.ERROR)
    faults = {kind: -(-share * args.faults // 100) for kind, share in SHARES.items()}
    options = {"engine": args.engine, "autoreset_mode": args.autoreset_mode}
    options["threads"] = args.threads
    with tempfile.TemporaryDirectory() as os.environ["XDG_STATE_HOME"]:
        options["keys"] = Path(os.environ["XDG_STATE_HOME"]) if args.keys else None
        outcome = run(faults, args.seed, 20, args.num_envs, relay=args.relay or None, **options)
    stats = outcome.stats
    print(f"{outcome.struck.total()} faults: {dict(outcome.struck.most_common())}")
    print(f"{stats['steps']} steps, {stats['recoveries']} recoveries, {stats['resends']} resends")
    print(f"under faults {outcome.digest}\nundisturbed  {outcome.undisturbed}")
    same = (outcome.digest, stats["steps"]) == (outcome.undisturbed, outcome.steps)
    sys.exit(0 if same and outcome.struck == faults else "FAILED")


if __name__ == "__main__":
    main()
