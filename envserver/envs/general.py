"""A batch of any Gymnasium envs, from registered ids or from factories."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from importlib import import_module
from inspect import ismethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import FrameStackObservation
from numpy.typing import NDArray

from envserver.envs import game_scores
from envserver_client import table as t
from envserver_client.catalogue.games import GAMES, retired_id, unknown_game
from envserver_client.errors import (
    AccessError,
    ArgumentError,
    ArgumentTypeError,
    EnvServerError,
    NotAtariError,
    SnapshotError,
    UnknownAttributeError,
    as_remote_error,
    nearest,
)
from envserver_client.frames.deltas import Bytes
from envserver_client.options.settings import NEXT_STEP, ResetRule, check_seed
from envserver_client.protocol.game_scores import GAME_SCORES
from envserver_client.protocol.messages import field
from envserver_client.table import Rows, select
from envserver_client.version import __version__

Env = gymnasium.Env[Any, Any]
Source = str | Callable[[], Env]

_OPTIONS = ("engine", "autoreset_mode", "frame_stack", "render_mode", "env_kwargs")
_MOST_ERRORS = 8
_SETTER = "set_wrapper_attr"
_GETTERS = ("get_wrapper_attr", "has_wrapper_attr")
_ACCESSORS = (*_GETTERS, _SETTER)
_READERS = (*_GETTERS, "render")
"""The methods that are known to change no setting."""
_ONLY_IF_TRUSTED = "only on a server started with --allow-pickle"
_NO_SNAPSHOTS = "Only Atari envs have snapshots; other Gymnasium envs hide their state."


class GeneralBatch:
    def __init__(
        self,
        sources: Sequence[Source],
        first_env: int,
        options: dict[str, Any],
        trusted: bool,
        check_memory: Callable[[int], None],
        restore_specs: Callable[[], bool],
    ) -> None:
        """`trusted` clients may name modules to import and call any method, as a pickle could."""
        self._first_env, self._trusted = first_env, trusted
        self._restore_specs = restore_specs
        self._stack: int | None = options.get("frame_stack")
        self._envs = [self._make(0, sources[0], options)]
        if unfit := sorted(set(options) - set(_OPTIONS)):
            advice = _fast_id_advice(self._envs[0]) or "Give that env's own keywords in env_kwargs."
            raise NotAtariError(
                f"{unfit[0]} is an option for Atari games, and {sources[0]!r} runs as a plain "
                f"Gymnasium env. {advice}"
            )
        first = self._envs[0]
        self._frame_space = space = first.observation_space
        self.observation_space, self.action_space = space, first.action_space
        self.depth, self.frame_bytes = 1, 0
        if isinstance(space, spaces.Box) and space.low.nbytes:
            self.depth, self.frame_bytes = self._stack or 1, space.low.nbytes
        check_memory(self.depth * self.frame_bytes)
        if self.frame_bytes and self._stack:
            self.observation_space = batch_space(space, self._stack)
        for row, source in enumerate(sources[1:], start=1):
            self._envs.append(env := self._make(row, source, options))
            if (env.observation_space, env.action_space) != (space, self.action_space):
                raise ArgumentError(f"Envs {first_env} and {first_env + row} differ in spaces.")

        self.metadata = dict(first.metadata)
        named = {s: env for s, env in zip(sources, self._envs, strict=True) if isinstance(s, str)}
        self.warnings: Sequence[str] = [
            f"{env_id!r} runs as a plain Gymnasium env, with ale-py's raw frames. {advice}"
            for env_id, env in named.items()
            if (advice := _fast_id_advice(env))
        ]
        self.settings = {
            "engine": "gymnasium",
            "autoreset_mode": options.get("autoreset_mode", NEXT_STEP),
            "frame_stack": self._stack,
            "render_mode": first.render_mode,
            "versions": {"envserver": __version__, "gymnasium": gymnasium.__version__},
        }
        count = len(sources)
        self.table = t.new_table(count)
        self._rewards = self.table[t.REWARD].view(np.float64)
        self._frames = np.zeros((count, self.frame_bytes), np.uint8)
        self._observations: list[Any] = [None] * count
        self._infos: list[dict[str, Any]] = [{} for _ in range(count)]
        self._lost: set[int] = set()
        self._new_seeds: dict[int, int | None] = {}
        """For the next reset of each env that stands in for a lost one."""
        self.effect: str | None = None
        """Says "changed" once a method or a setter has run, and "random" once one has drawn."""
        self._returns = [0.0] * count
        self.games: Sequence[str] = [_name_of(env.unwrapped) for env in self._envs]

    def _make(self, row: int, source: Source, options: dict[str, Any]) -> Env:
        def make() -> object:
            return self._make_registered(source, options) if isinstance(source, str) else source()

        with self._user_code(row):
            modules = len(sys.modules)
            env = make()
            # A package that the learner imported long ago may have just registered its ids here.
            if len(sys.modules) != modules and self._restore_specs():
                if isinstance(env, gymnasium.Env):
                    env.close()
                env = make()
            if not isinstance(env, gymnasium.Env):
                raise ArgumentError(f"A factory must return a gymnasium.Env, not {env!r}.")
            if self._stack and not isinstance(env.observation_space, spaces.Box):
                env = FrameStackObservation(env, self._stack)
            return env

    def _make_registered(self, env_id: str, options: dict[str, Any]) -> Env:
        keywords = dict(options.get("env_kwargs", {}))
        if (":" in env_id or keywords) and not self._trusted:
            raise AccessError(
                "A module in an id, and env_kwargs, can run code or read files on the server, "
                "so it must be started with --allow-pickle."
            )
        module, _, name = env_id.rpartition(":")
        if (
            module in ("", "ale_py")
            and not is_registered(name)
            and (not module or retired_id(name))
        ):
            raise _unknown_env(name)
        if "render_mode" in options:
            keywords["render_mode"] = options["render_mode"]
        return gymnasium.make(env_id, **keywords)

    @contextmanager
    def _user_code(self, row: int) -> Iterator[None]:
        try:
            yield
        except EnvServerError:
            raise
        except (Exception, SystemExit) as error:
            raise as_remote_error(error, f"Env {self._first_env + row}") from error

    def step(self, rows: Rows, actions: Any) -> list[int]:
        ended = []
        for row, action in zip(self._listed(rows), actions, strict=True):
            if row in self._lost:
                self._infos[row] = {"worker_restarted": True}
                reward, terminated, truncated = 0.0, False, True
            else:
                try:  # entering `_user_code` would cost each env a microsecond
                    observation, earned, terminated, truncated, info = self._envs[row].step(action)
                    self._record(row, observation, info)
                    reward, terminated, truncated = float(earned), bool(terminated), bool(truncated)
                except BaseException:
                    with self._user_code(row):
                        raise
            column = self.table[:, row]
            self._rewards[row] = reward
            self._returns[row] += reward
            column[t.TERMINATED : t.PADDING + 1] = terminated, truncated, t.PAD_NONE
            if terminated or truncated:
                column[t.PHASE] = t.ENDED
                ended.append(row)
        return ended

    def final_score(self, row: int) -> float | None:
        return None if row in self._lost else self._returns[row]

    def reset(self, row: int, seed: int | None, options: Any, rule: ResetRule) -> None:
        if self._new_seeds:
            new_seed = self._new_seeds.pop(row, None)
            seed = new_seed if seed is None else seed
        with self._user_code(row):
            self._record(row, *self._envs[row].reset(seed=seed, options=options))
        self._lost.discard(row)
        self.table[:, row], self._returns[row] = 0, 0.0
        self.table[t.PADDING, row], self.table[t.PHASE, row] = t.PAD_REPEAT, t.RUNNING

    def _record(self, row: int, observation: Any, info: dict[str, Any]) -> None:
        self._infos[row] = info if type(info) is dict else dict(info)
        if self.frame_bytes:
            space = self._frame_space
            given = np.asarray(observation)
            frame = given if given.dtype == space.dtype else _cast(given, space)
            if frame.shape != space.shape:
                raise ValueError(f"an observation of shape {frame.shape} is not in {space}")
            self._frames[row] = np.frombuffer(frame.tobytes(), np.uint8)
        else:
            self._observations[row] = observation

    def _listed(self, rows: Rows) -> list[int]:
        return list(range(len(self._envs))) if rows is None else rows.tolist()

    def frames(self, rows: Rows) -> Bytes:
        return self._frames[select(rows)]

    def aux(self, rows: Rows) -> dict[str, Any]:
        listed = self._listed(rows)
        aux = {"infos": [self._infos[row] for row in listed]}
        if not self.frame_bytes:
            aux["observations"] = [self._observations[row] for row in listed]
        # A same-step reset runs before these are sent, and an env may reuse its own objects.
        return copy_if_possible(aux) if t.ENDED in self.table[t.PHASE] else aux

    def call(self, row: int, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        self._check_name(name)
        env = self._envs[row]
        if name in _ACCESSORS and not self._trusted:
            self._check_reach(row, args[0] if args else kwargs.get("name"), name == _SETTER)
        if name == "observation_space":
            return self.observation_space
        if name == GAME_SCORES:
            self.effect = None if args == ["take"] else "changed"
            with self._user_code(row):
                return game_scores.answer(env, *args)
        if not env.has_wrapper_attr(name):
            raise UnknownAttributeError(f"Env {self._first_env + row} has no attribute {name!r}.")
        with self._user_code(row):
            attribute = env.get_wrapper_attr(name)
            if not callable(attribute):
                return attribute
            method = partial(attribute, *args, **kwargs)
            return method() if name in _READERS else self._noting_effect(env, method)

    def _noting_effect(self, env: Env, method: Callable[[], Any]) -> Any:
        """A new env's generator is in another state, so a draw from it cannot be repeated."""
        generator = env.unwrapped.np_random
        before, self.effect = _state_of(generator), self.effect or "changed"
        try:
            return method()
        finally:
            if _state_of(generator) != before:
                self.effect = "random"

    def set_attr(self, rows: list[int], name: str, values: list[Any]) -> None:
        self._check_name(name)
        for row in () if self._trusted else rows:
            self._check_reach(row, name, setting=True)
        for row, value in zip(rows, values, strict=True):
            with self._user_code(row):
                if _is_property(env := self._envs[row], name):
                    self._noting_effect(env, partial(env.set_wrapper_attr, name, value))
                else:
                    env.set_wrapper_attr(name, value)

    def _check_name(self, name: str) -> None:
        if name in ("reset", "step", "close"):
            raise ArgumentError(f"Use the vector env's own {name}(), which keeps the envs in step.")
        if not self._trusted and any(part.startswith("__") for part in name.split(".")):
            raise AccessError(f"{name} is reachable {_ONLY_IF_TRUSTED}.")

    def _check_reach(self, row: int, name: object, setting: bool) -> None:
        """For the name that a client without trust gives to one of Gymnasium's accessors."""
        if not isinstance(name, str):
            raise ArgumentTypeError(f"An attribute's name is a string, not {name!r:.80}.")
        self._check_name(name)
        if name in _ACCESSORS:
            raise AccessError(f"{name} itself is reachable {_ONLY_IF_TRUSTED}.")
        env = self._envs[row]
        with self._user_code(row):
            if setting and env.has_wrapper_attr(name) and ismethod(env.get_wrapper_attr(name)):
                raise AccessError(f"The method {name} can be replaced {_ONLY_IF_TRUSTED}.")

    def save(self, row: int) -> dict[str, Any]:
        raise SnapshotError(_NO_SNAPSHOTS)

    def repainted(self, row: int) -> Bytes:
        raise SnapshotError(_NO_SNAPSHOTS)

    def load(self, row: int, state: dict[str, Any], seed: int | None) -> None:
        """Stand in for a lost worker's env: a running episode ends, truncated, at its next step."""
        if state.get("phase") not in (t.UNSTARTED, t.RUNNING, t.ENDED):
            raise SnapshotError(_NO_SNAPSHOTS)
        self._new_seeds[row] = check_seed(state.get("seed"))
        self.table[t.PHASE, row] = state["phase"]
        if state["phase"] == t.RUNNING:
            self._lost.add(row)
        if not self.frame_bytes:
            self._observations[row] = state.get("newest")
        elif len(newest := field(state, "newest", bytes)) == self.frame_bytes:
            self._frames[row] = np.frombuffer(newest, np.uint8)

    def close(self) -> None:
        """Close every env, and raise the first error, with the texts of all."""
        errors, envs, self._envs = [], self._envs, []
        for row, env in enumerate(envs):
            try:
                with self._user_code(row):
                    env.close()
            except EnvServerError as error:
                errors.append(error)
        if errors:
            errors[0].args = ("\n".join(map(str, errors[:_MOST_ERRORS])),)
            raise errors[0]


def _state_of(generator: object) -> bytes:
    """An env may keep any kind of generator as its `np_random`."""
    if not isinstance(generator, np.random.Generator):
        return b""
    return pickle.dumps(generator.bit_generator.state)


def _is_property(env: Env, name: str) -> bool:
    """In any of its layers."""
    found = isinstance(getattr(type(env), name, None), property)
    return found or (isinstance(env, gymnasium.Wrapper) and _is_property(env.env, name))


def _cast(observation: NDArray[Any], space: spaces.Space[Any]) -> NDArray[Any]:
    """Floats are rounded to the space's own, as in Gymnasium. Nothing else may change."""
    frame = observation.astype(space.dtype)
    rounded = frame.dtype.kind == "f" and observation.dtype.kind in "biuf"
    if not rounded and not np.array_equal(frame, observation):
        raise ValueError(f"an observation of dtype {observation.dtype} does not fit {space}")
    return frame


def copy_if_possible(value: Any) -> Any:
    """A deep copy, in which an object that cannot be copied, such as a lock, stays itself."""
    try:
        return deepcopy(value)
    except Exception:
        if type(value) is dict:
            return {key: copy_if_possible(item) for key, item in value.items()}
        return type(value)(map(copy_if_possible, value)) if type(value) in (list, tuple) else value


def is_registered(env_id: str) -> bool:
    """By Gymnasium, or by ale-py, which is imported only if need be."""
    if env_id not in gymnasium.registry:
        import_module("ale_py")
    return env_id in gymnasium.registry


def _fast_id_advice(env: Env) -> str:
    """For one of ale-py's games, and otherwise ''."""
    spec = env.unwrapped.spec
    if spec is None or "AtariEnv" not in str(spec.entry_point):
        return ""
    if (game := GAMES.get(str(spec.kwargs.get("game")))) is None:
        return ""
    fast = game.fast_id(spec.version)
    return f"The id {fast!r} gives a pool with Atari preprocessing, which is many times as fast."


def _unknown_env(env_id: str) -> ArgumentError:
    if retired := retired_id(env_id):
        return retired
    others = (
        name
        for name, spec in gymnasium.registry.items()
        if spec.entry_point and "game" not in spec.kwargs
    )
    if hint := nearest(env_id, others, likeness=0.75):
        return ArgumentError(f"Unknown env {env_id!r}.{hint}")
    return unknown_game(env_id)


def _name_of(env: Env) -> str:
    return str(getattr(env.spec, "id", type(env).__name__))
