"""A history with as many ended runs as a test wants, made from one real run."""

import copy
import math
import time

import envserver
from envserver.broker.records import open_history
from envserver.monitoring.saved_run import SavedRun
from tests.daemons import Daemon

OWNERS, GAMES, REASONS = (
    ("ada", "grace", "edsger"),
    ("Breakout", "Pong"),
    ("closed",) * 5 + ("failed", "lost"),
)


def name_of(number):
    return f"{('ppo', 'dqn')[number // 2 % 2]} lr {number % 5 + 1}e-4 seed {number}"


def fill_history(count, score=lambda number, share: (9 + number % 23) * share**0.6):
    """In the present XDG_STATE_HOME. Run 0 is the oldest, and `score` gives the curves."""
    with Daemon() as daemon, envserver.connect(daemon.address, "Pong", num_workers=1) as envs:
        envs.reset()
    history = open_history("earlier")
    real = history.find(history.ended(0, 1)[0]["run"])
    for number in range(count):
        summary, state = copy.deepcopy(real)
        game, reason, pace = GAMES[number % 2], REASONS[number % 7], 4000 + 700 * (number % 9)
        start, points, total = time.time() + number - 2400, [], 0.0
        for k in range(41):
            total += 10 * score(number, k / 40)
            points.append([start + 60 * k, 60 * k * pace + 999 * math.sin(k), 10 * k, total])
        figures = {
            "envs": 1,
            "games": 400,
            "score": None,
            "recent": {"games": 100, "mean": score(number, 1)},
        }
        summary.update(
            run=f"{number:016x}",
            name=name_of(number),
            owner=OWNERS[number % 3],
            env_id=game,
            games=400,
        )
        summary.update(
            reason=reason,
            error="It diverged." if reason == "failed" else None,
            per_game={game: figures},
        )
        summary.update(
            steps=2400 * pace, pace=pace, started_at=start, ended_at=start + 2400, age=2400
        )
        state["charts"].update(whole=[points, 60], games={game: [points, 60]})
        state["closed_at"] = time.time()
        history.save(SavedRun(summary, state), is_open=False)
    history.close()
