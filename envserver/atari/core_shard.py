"""The core's pool as a worker hosts it: on the worker's threads, with deltas for the wire."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from envserver.atari.core import AWAITED, OPEN, RESET, STEP, CoreEnvs, pack_seeds
from envserver.atari.plan import Plan
from envserver.envs.shard import OnGame, Shard
from envserver.threads import start_threads
from envserver_client import table as t
from envserver_client.errors import EnvServerError
from envserver_client.options.settings import SAME_STEP
from envserver_client.pool.layout import Layout
from envserver_client.pool.moves import Reset, Seeds
from envserver_client.protocol.messages import Part
from envserver_client.protocol.updates import Update
from envserver_client.table import Ints, Rows, divide


class CoreShard(Shard):
    batch: CoreEnvs

    def __init__(self, plan: Plan, envs: range, seeds: Sequence[int], threads: int) -> None:
        threads = min(threads, len(envs))
        batch = CoreEnvs(plan, envs.start, Layout(divide(len(envs), threads)), None)
        super().__init__(batch, envs, batch.cache.stacks, batch.cache.endings.stacks)
        self._pool = pool = batch.pool
        if threads > 1:
            weakref.finalize(self, pool.close)
            start_threads(threads, pool.serve)
        self._finish(None, pool.send(0, None, OPEN, 0, pack_seeds(seeds), None, AWAITED))

    def _finish(self, rows: Rows, outcome: bool | EnvServerError) -> None:
        finished = 0
        while not outcome:
            before, finished = finished, self._pool.counts()[2]
            if finished > before:
                self.on_progress()
            outcome = self._pool.wait(rows)
        if isinstance(outcome, EnvServerError):
            self.abandon(rows)
            raise outcome

    def step(self, rows: Rows, actions: Any, on_game: OnGame = None) -> list[Update]:
        pool = self._pool
        try:
            outcome = pool.send(0, rows, STEP, 0, actions, None, AWAITED)
        except ValueError:
            self._check_step(rows, actions)
            raise
        if outcome is not True:
            self._finish(rows, outcome)
        updates = [moved := self.update(rows, pool.delta(rows, False))]
        if not (places := pool.ended(rows)):
            return updates
        ended = np.array(places) if rows is None else rows[places]
        if self._mode == SAME_STEP:
            updates.append(self.update(ended, pool.delta(ended, True)))
            endings = self.batch.cache.endings
            moved.table[:, places] = endings.table[:, ended]
            for name, each in endings.aux.items():
                moved.aux[name][places] = each[ended]
        for row, place in zip(ended.tolist(), places, strict=True):
            if on_game and moved.table[t.GAME_ENDED, place]:
                on_game(row, int(moved.table[t.GAME_SCORE, place]))
        return updates

    def reset(self, rows: Rows, reset: Reset) -> list[Update]:
        pool, seeds = self._pool, pack_seeds(reset.seeds)
        self._finish(rows, pool.send(0, rows, RESET, reset.rule, seeds, None, AWAITED))
        return [self.update(rows, pool.delta(rows, False))]

    def abandon(self, rows: Rows) -> None:
        self._pool.abandon(rows)

    def snapshot(self, rows: Rows) -> list[bytes]:
        return self._pool.save(rows)

    def _load(self, rows: Ints, states: Sequence[Part], seeds: Seeds | None, trial: bool) -> None:
        self.batch.load(0, rows, states, seeds, checks=True, loads=not trial)
