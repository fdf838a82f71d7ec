"""`Recording`: a recorded run, played again."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from gymnasium import Space
from typing_extensions import Unpack

from envserver_client import limits, snapshots
from envserver_client import table as t
from envserver_client.connecting import connect_or_make
from envserver_client.errors import ArgumentError, SnapshotError, nearest
from envserver_client.options.declared import ENV_OPTIONS, ReplayOptions, explains
from envserver_client.options.settings import whole
from envserver_client.recording import files
from envserver_client.recording.files import Kind
from envserver_client.recording.player import Order, Player, RecordedStep, orders_of
from envserver_client.system.whole_files import read_path, unreadable
from envserver_client.vector_env import RemoteVectorEnv


class Game(NamedTuple):
    name: str
    env: int
    score: int
    length: int
    """In its env's steps."""
    steps: range
    """The recording's steps in which it was played."""
    finished: bool
    unbroken: bool
    """Whether it was recorded from its start, with no restore and no write to its RAM."""


class Recording:
    """A file that `Recorder` or `evaluate` has written. `len` gives its number of steps."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = read_path(path)
        with self._reading() as file:
            self._blocks = list(files.scan(file))
            if [block.kind for block in self._blocks[:2]] != [Kind.SETTINGS, Kind.KEYFRAME]:
                raise SnapshotError("It was cut off before its first step.")
            header = files.read(file, self._blocks[0])
            self.num_envs: int = whole(1, limits.ENVS)("num_envs", header["num_envs"])
            self.settings: dict[str, Any] = dict(header["settings"])
            game = self.settings["game"]
            self._names = [game] * self.num_envs if type(game) is str else list(game)
            if not all(type(name) is str and name.isalnum() for name in self._names):
                raise ValueError("its games must be named")  # any other id could import a module
        self.complete = self._blocks[-1].kind == Kind.END
        """False if its program was killed, or is still recording."""
        self._firsts = list(accumulate((block.steps for block in self._blocks), initial=0))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __repr__(self) -> str:
        return f"<Recording {str(self.path)!r} of {self.num_envs} envs, {len(self):,} steps>"

    @contextmanager
    def _reading(self) -> Iterator[BinaryIO]:
        try:
            file = self.path.open("rb")
        except OSError as error:
            raise unreadable(self.path, error, "play") from error
        try:
            with file:
                yield file
        except ArgumentError as error:
            raise SnapshotError(f"Cannot play {self.path}. {error}") from None
        except (ValueError, TypeError, LookupError) as error:
            raise SnapshotError(f"Cannot play {self.path}. It is malformed: {error!r}.") from error

    @explains(ReplayOptions)
    def steps(self, start: int = 0, **options: Unpack[ReplayOptions]) -> Iterator[RecordedStep]:
        """Play it again from this step, and raise an error if that departs from the recording.

        The options are those of `make` for the look of the observations, for the infos, and for
        where the envs run. By default they run in this process.
        """
        start = whole(0, len(self))("start", start)
        return self._steps(self._open(**_checked(options)), start)

    def spaces(self, **options: Unpack[ReplayOptions]) -> tuple[Space[Any], Space[Any]]:
        """One env's spaces of observations and of actions, under the options of `steps`."""
        with self._open(**_checked(options)) as envs:
            return envs.single_observation_space, envs.single_action_space

    def _open(self, only: int | None = None, **options: Any) -> RemoteVectorEnv:
        """A pool like the recorded one, or like one env of it."""
        recorded = {name: value for name, value in self.settings.items() if name in ENV_OPTIONS}
        if only is not None:
            recorded.update(
                {n: v[only] for n in ("mode", "difficulty") if type(v := recorded[n]) is list}
            )
        address = options.pop("address", None)
        place = {} if address else {"num_workers": 0}
        names = self._names if only is None else [self._names[only]]
        return connect_or_make(
            address, names, self.num_envs if only is None else 1, **{**recorded, **place, **options}
        )

    def _orders(self, file: BinaryIO, place: int) -> tuple[dict[str, Any], Iterator[Order]]:
        block = files.read(file, self._blocks[place])
        return block, orders_of(block, self.num_envs, self.settings)

    def _places(self, kind: Kind, after: int = 0) -> list[int]:
        return [k for k in range(after, len(self._blocks)) if self._blocks[k].kind == kind]

    def _keyframes(self, start: int) -> list[int]:
        return [place for place in self._places(Kind.KEYFRAME) if self._firsts[place] <= start]

    def _steps(self, envs: RemoteVectorEnv, start: int) -> Iterator[RecordedStep]:
        with envs, self._reading() as file:
            player, first = Player(envs, self.settings), self._keyframe_for(file, start, envs)
            player.load_keyframe(files.read(file, self._blocks[first]))
            for place in self._places(Kind.ORDERS, first):
                number, (block, orders) = self._firsts[place], self._orders(file, place)
                for ids, order in orders:
                    if isinstance(order, dict):
                        player.apply(order)
                        continue
                    step, number = player.step(ids, order), number + 1
                    if number > start:
                        yield step
                player.check(block, number)

    def _keyframe_for(self, file: BinaryIO, start: int, envs: RemoteVectorEnv) -> int:
        """For another look, each env must fill its stack between the keyframe and `start`."""
        keyframes = self._keyframes(start)
        if not snapshots.look_differs(self.settings, envs.settings):
            return keyframes[-1]
        for first in reversed(keyframes[1:]):
            lacking = np.full(self.num_envs, envs.settings["frame_stack"])
            for number, ids in self._stepped(file, first):
                if number < start:
                    lacking[t.select(ids)] -= 1
                elif lacking.max() <= 0:
                    return first
                elif lacking[t.select(ids)].max() > 0:
                    break
            else:
                return first
        return keyframes[0]

    def _stepped(self, file: BinaryIO, first: int) -> Iterator[tuple[int, Any]]:
        for place in self._places(Kind.ORDERS, first):
            orders = self._orders(file, place)[1]
            yield from enumerate(
                (i for i, order in orders if type(order) is not dict), self._firsts[place]
            )

    def games(self) -> list[Game]:
        """Play it all, and list its games in the order of their first steps."""
        envs = self._open(obs_type="ram", frame_stack=1, info_rgb=False)
        table, final_table = envs._pool.observations.table, envs._pool.observations.endings.table
        done: list[Game] = []
        playing: dict[int, tuple[int, bool]] = {}
        latest = np.zeros((3, self.num_envs), np.int64)  # each game's score, length and last step

        def end(env: int, finished: bool) -> None:
            (first, unbroken), (score, length, last) = playing.pop(env), latest[:, env].tolist()
            done.append(
                Game(
                    self._names[env], env, score, length, range(first, last + 1), finished, unbroken
                )
            )

        for number, step in enumerate(self._steps(envs, 0)):
            ids = step.env_ids[real := ~step.only_resets]
            now = table[:, ids]
            if "final_obs" in step.info:
                now = np.where(step.info["_final_obs"][real], final_table[:, ids], now)
            for row in np.flatnonzero(step.starts[real]).tolist():
                env, is_new, altered = (
                    int(ids[row]),
                    now[t.GAME_STEPS, row] == 1,
                    step.altered[real][row],
                )
                if env in playing and (
                    is_new or altered or now[t.GAME_STEPS, row] != latest[1, env] + 1
                ):
                    end(env, False)
                playing.setdefault(env, (number, bool(is_new and not altered)))
            latest[:2, ids], latest[2, ids] = now[[t.GAME_SCORE, t.GAME_STEPS]], number
            for env in ids[now[t.GAME_ENDED] != 0].tolist():
                end(env, True)
        for env in list(playing):
            end(env, False)
        return sorted(done, key=lambda game: (game.steps.start, game.env))


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    known = list(ReplayOptions.__annotations__)
    for name in options.keys() - known:
        advice = nearest(name, known, 0.7) or f" They are {', '.join(known)}."
        raise ArgumentError(f"{name} is not among the options that a replay can change.{advice}")
    return dict(options)
