"""A shard that Python plays: Atari on the ale engine, or any other Gymnasium envs."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from envserver.envs.batch import PythonEnvs, spec_of
from envserver.envs.shard import Moved, OnGame, Shard
from envserver_client import table as t
from envserver_client.errors import EnvServerError, RemoteError, as_remote_error
from envserver_client.options.settings import SAME_STEP, ResetRule
from envserver_client.pool.layout import Layout
from envserver_client.pool.moves import Reset, Seeds
from envserver_client.protocol.messages import Part
from envserver_client.protocol.states import pack_state, unpack_state
from envserver_client.protocol.values import Load
from envserver_client.table import Ints, Rows, select


class PythonShard(Shard):
    batch: PythonEnvs

    def __init__(self, batch: PythonEnvs, envs: range) -> None:
        cache = spec_of(batch).new_cache(Layout([range(len(envs))]))
        super().__init__(batch, envs, cache)

    def step(self, rows: Rows, actions: Any, on_game: OnGame = None) -> Moved:
        self._check_step(rows, actions)
        batch, stepping, waiting = self.batch, rows, []
        phases = batch.table[t.PHASE, select(rows)]
        if phases.tolist().count(t.RUNNING) != len(phases):
            running, chosen = phases == t.RUNNING, self._all[select(rows)]
            stepping, waiting = chosen[running], chosen[~running].tolist()
            if isinstance(actions, list):
                actions = [action for action, runs in zip(actions, running, strict=True) if runs]
            else:
                actions = actions[running]
        try:
            ended = batch.step(stepping, actions) if len(actions) else []
            self._autoreset(waiting)
            for row in ended:
                if on_game and (score := batch.final_score(row)) is not None:
                    on_game(row, score)
            frames, aux = batch.frames(rows), batch.aux(rows)
            table = t.copy_columns(batch.table, rows)
            if not ended or self._mode != SAME_STEP:
                return Moved(rows, self.stacks.rings.push(rows, frames, table), [aux])
            frames, restarted = np.array(frames), np.array(ended)
            self.final_table[:, restarted] = batch.table[:, restarted]
            self._autoreset(ended)
            kept = np.array(t.OUTCOME)[:, None], restarted
            batch.table[kept] = self.final_table[kept]
            new_frames, new_aux = batch.frames(restarted), batch.aux(restarted)
        except Exception as error:
            self._fail(rows, error)
        # The frames are pushed last, so that a failure pushes none.
        delta = self.stacks.rings.push(rows, frames, table)
        self.final_stacks[restarted] = self.stacks.read(restarted)
        delta += self.stacks.rings.push(
            restarted, new_frames, t.copy_columns(batch.table, restarted)
        )
        return Moved(rows, delta, [aux, new_aux], restarted)

    def _autoreset(self, rows: list[int]) -> None:
        for row in rows:
            self.batch.reset(row, None, None, ResetRule.AFTER_LOST_LIFE)
            self.on_progress()

    def reset(self, rows: Rows, reset: Reset) -> Moved:
        try:
            for row, seed in zip(self.listed(rows), reset.seeds, strict=True):
                self.batch.reset(row, seed, reset.options, reset.rule)
                self.on_progress()
            frames, aux = self.batch.frames(rows), self.batch.aux(rows)
            table = t.copy_columns(self.batch.table, rows)
            return Moved(rows, self.stacks.rings.push(rows, frames, table), [aux])
        except Exception as error:
            self._fail(rows, error)

    def _fail(self, rows: Rows, error: Exception) -> NoReturn:
        if isinstance(error, RemoteError) or not isinstance(error, EnvServerError):
            self.abandon(rows)
        raise as_remote_error(error)

    def abandon(self, rows: Rows) -> None:
        self.batch.table[t.PHASE, select(rows)] = t.UNSTARTED

    # States, in format 1

    def snapshot(self, rows: Rows) -> list[bytes]:
        states = []
        for row in self.listed(rows):
            states.append(pack_state(self.batch.save(row), self.stacks.read(np.array([row]))[0]))
            self.on_progress()
        return states

    def _load(self, rows: Ints, states: Sequence[Part], seeds: Seeds | None, trial: bool) -> None:
        before, stacks = list(map(self.batch.save, rows.tolist())), self.stacks.read(rows)
        undo = True
        try:
            self._overwrite(rows, states, seeds, None)
            undo = trial
        finally:
            if undo:
                for row, state in zip(rows.tolist(), before, strict=True):
                    self.batch.load(row, state, None)
                self.stacks.write(rows, stacks)

    def rebuild(self, rows: Rows, states: Sequence[Part], pickles: Load) -> None:
        self._overwrite(self._for_states(rows, states), states, None, pickles)

    def _overwrite(
        self, rows: Ints, states: Sequence[Part], seeds: Seeds | None, pickles: Load
    ) -> None:
        for place, row in enumerate(rows.tolist()):
            env, stack = unpack_state(states[place], self.stacks.depth, self.stacks.size, pickles)
            self.batch.load(row, env, seeds[place] if seeds else None)
            stack = self.batch.repainted(row) if stack is None else stack
            self.stacks.write(rows[place : place + 1], stack[None])
            self.on_progress()
