"""Under `envserver run`, EnvPool's functions make its Atari tasks with our adapter, in process."""

import sys
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

from envserver.engines.choice import why_not_native
from envserver_client.adapters import envpool as adapter
from envserver_client.adapters.envpool.core import EnvPool, Result
from envserver_client.adapters.envpool.flavours import GymEnvPool, GymnasiumEnvPool
from envserver_client.adapters.envpool.spec import EnvSpec
from envserver_client.errors import ArgumentError, EnvServerError
from envserver_client.options.arguments import read_env_ids
from envserver_client.options.settings import one_of

REFERENCE = "1.2.5"
SAME_BYTES = (
    "0.8.4",
    "0.9.0",
    "1.0.0",
    "1.0.1",
    "1.1.1",
    "1.2.0",
    "1.2.2",
    "1.2.3",
    "1.2.4",
    REFERENCE,
    "1.2.7",
)
"""The versions that have been found to play Atari as the reference does."""
_IN_PROCESS = {"num_workers": 0, "timeout": 86_400}  # EnvPool has no timeout
_TASKS = frozenset(adapter.list_all_envs())


class _AsEnvPool(EnvPool):
    """Where the adapter departs from EnvPool on purpose, this does not."""

    def _reset(self, env_id: Any) -> Result:
        if not self.is_async:
            return super()._reset(env_id)
        self._operations.async_reset(self._take_seeds(), read_env_ids(env_id, len(self)))
        return self._result(*self._operations.recv())

    def send(self, action: Any, env_id: Any = None) -> None:
        super().send(_checked(action), env_id)

    def step(self, action: Any, env_id: Any = None) -> Any:
        return super().step(_checked(action), env_id)


def _checked(action: Any) -> Any:
    if type(action) is dict and any(np.asarray(a).dtype != np.int32 for a in action.values()):
        raise RuntimeError("The arrays in a dict of actions must be int32.")
    return action


def _flavour(env_type: str, knows_old_gym: bool = True) -> type[EnvPool]:
    base: type[EnvPool] = GymnasiumEnvPool
    if one_of("dm", "gym", "gymnasium")("env_type", env_type) == "dm":
        from envserver_client.adapters.envpool.dm import DmEnvPool

        base = DmEnvPool
    elif env_type == "gym" and knows_old_gym and _has_old_gym():
        base = GymEnvPool
    return type(f"Atari{base.__name__}", (_AsEnvPool, base), {"__module__": __name__})


def _has_old_gym() -> bool:
    """A program that uses gym before 0.26, as CleanRL's do, expects four values from a step."""
    found = str(getattr(sys.modules.get("gym"), "__version__", "1.0"))
    return tuple(map(int, found.split(".")[:2])) < (0, 26)


def _functions(make: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    def maker(env_type: str) -> Callable[..., Any]:
        return lambda task_id, **config: make(task_id, env_type, **config)

    return {"make": make, **{f"make_{kind}": maker(kind) for kind in ("dm", "gym", "gymnasium")}}


def patch() -> None:
    """For the real `envpool.registration`, which has just been imported."""
    if (installed := version("envpool")) not in SAME_BYTES:
        raise EnvServerError(
            f"envserver gives the bytes of EnvPool {SAME_BYTES[0]} to {SAME_BYTES[-1]}, and has "
            f"not been compared with {installed}."
        )
    if reason := why_not_native():
        raise EnvServerError(reason)
    names = vars(sys.modules["envpool.registration"])
    original = names["make"]

    def make(task_id: str, env_type: str, **config: Any) -> Any:
        if task_id not in _TASKS or env_type not in ("dm", "gym", "gymnasium"):
            return original(task_id, env_type, **config)
        spec = names["make_spec"](task_id, **{"gym_reset_return_info": True, **config})
        uses_gym = type(spec.action_space).__module__.startswith("gym.")  # until version 1.1
        try:
            envs: Any = _flavour(env_type, uses_gym)(task_id, {**config, **_IN_PROCESS})
        except ArgumentError as error:
            theirs = original(task_id, env_type, **config)
            message = f"envserver leaves {task_id} to EnvPool, at EnvPool's speed. {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return theirs
        envs.spec = spec
        if env_type == "gym" and uses_gym:
            envs.observation_space, envs.action_space = spec.observation_space, spec.action_space
        return envs

    names.update(_functions(make))


def fill(names: dict[str, Any]) -> None:
    """Make a module that stands for `envpool` or its `registration`, which are not installed."""

    def check(task_id: str) -> str:
        if task_id not in _TASKS:
            raise ArgumentError(
                f"{task_id!r} is not one of EnvPool's Atari tasks, such as 'Pong-v5'. For any "
                "other task, run `pip install envpool`."
            )
        return task_id

    def make(task_id: str, env_type: str, **config: Any) -> Any:
        if reason := why_not_native():
            warnings.warn(
                f"{task_id} runs on ale-py, since {reason}.", RuntimeWarning, stacklevel=2
            )
        return _flavour(env_type)(check(task_id), {**config, **_IN_PROCESS})

    names.update(_functions(make), list_all_envs=adapter.list_all_envs, __version__=REFERENCE)
    names["make_spec"] = lambda task_id, **config: adapter.make_spec(check(task_id), **config)
    names.update(EnvPool=EnvPool, EnvSpec=EnvSpec, GymnasiumEnvPool=GymnasiumEnvPool)
