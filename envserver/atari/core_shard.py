"""The core's pool as a worker hosts it: on the worker's threads, with deltas for the wire."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from envserver.atari.core import AWAITED, OPEN, RESET, STEP, CoreEnvs, pack_seeds
from envserver.atari.plan import Plan
from envserver.envs.shard import Moved, OnGame, Shard
from envserver.threads import start_threads
from envserver_client import table as t
from envserver_client.errors import EnvServerError
from envserver_client.options.settings import SAME_STEP
from envserver_client.pool.layout import Layout
from envserver_client.pool.moves import Reset, Seeds
from envserver_client.protocol.messages import Part
from envserver_client.table import Ints, Rows, divide


class CoreShard(Shard):
    batch: CoreEnvs

    def __init__(self, plan: Plan, envs: range, seeds: Sequence[int], threads: int) -> None:
        threads = min(threads, len(envs))
        batch = CoreEnvs(plan, envs.start, Layout(divide(len(envs), threads)), None)
        super().__init__(batch, envs, batch.cache)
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

    def step(self, rows: Rows, actions: Any, on_game: OnGame = None) -> Moved:
        pool, continuous = self._pool, self.batch.settings["continuous"]
        data = self.batch.presses(rows, actions).packed if continuous else actions
        try:
            outcome = pool.send(0, rows, STEP, continuous, data, None, AWAITED)
        except ValueError:
            self._check_step(rows, actions)
            raise
        if outcome is not True:
            self._finish(rows, outcome)
        (delta, ended), aux = pool.delta(rows), self.batch.aux(rows)
        if not ended:
            return Moved(rows, delta, (aux,))
        table = self.final_table if self._mode == SAME_STEP else self.batch.table
        for row in ended:
            if on_game and table[t.GAME_ENDED, row]:
                on_game(row, int(table[t.GAME_SCORE, row]))
        if self._mode != SAME_STEP:
            return Moved(rows, delta, (aux,))
        restarted = np.array(ended)
        for name, each in self.batch.cache.endings.aux.items():
            aux[name][restarted if rows is None else rows.searchsorted(restarted)] = each[restarted]
        return Moved(rows, delta, (aux, self.batch.aux(restarted)), restarted)

    def reset(self, rows: Rows, reset: Reset) -> Moved:
        pool, seeds = self._pool, pack_seeds(reset.seeds)
        self._finish(rows, pool.send(0, rows, RESET, reset.rule, seeds, None, AWAITED))
        return Moved(rows, pool.delta(rows)[0], (self.batch.aux(rows),))

    def abandon(self, rows: Rows) -> None:
        self._pool.abandon(rows)

    def snapshot(self, rows: Rows) -> list[bytes]:
        return self._pool.save(rows)

    def _load(self, rows: Ints, states: Sequence[Part], seeds: Seeds | None, trial: bool) -> None:
        self.batch.load(0, rows, states, seeds, checks=True, loads=not trial)
