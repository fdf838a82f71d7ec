"""The ids that a learner's own program has registered with Gymnasium."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

import gymnasium
from gymnasium.envs.registration import EnvSpec

from envserver.envs.general import is_registered
from envserver_client.errors import ArgumentError, EnvServerError, ProtocolError
from envserver_client.protocol.specs import fingerprint


def import_modules(env_ids: Iterable[str]) -> None:
    """Those that ids name, for their specs. A failure is reported when the env is made."""
    for module in {env_id.rpartition(":")[0] for env_id in env_ids} - {""}:
        with suppress(Exception):
            import_module(module)


class LearnersSpecs:
    def __init__(self, specs: dict[Any, Any], load: Callable[[bytes], Any], private: bool) -> None:
        """Register those that the server lacks or has otherwise, and on a private server all."""
        self._adopted: dict[str, tuple[bytes, EnvSpec]] = {}
        if specs:  # a package may register them again when it is imported
            warnings.filterwarnings("ignore", ".*Overriding environment")
        for env_id, entry in specs.items():
            match env_id, entry:
                case str(), [bytes(mark), bytes(data), bool(named)]:
                    known = is_registered(env_id) if named else env_id in gymnasium.registry
                    if (private and data) or not known or not _is_registered_as(env_id, mark):
                        self._adopted[env_id] = mark, _load_spec(env_id, data, named, load)
                case _:
                    raise ProtocolError("The registry of an init maps ids to lists of three.")
        gymnasium.registry.update({env_id: spec for env_id, (_, spec) in self._adopted.items()})

    def restore(self) -> bool:
        """Undo what an import has registered over them, and return whether there was any."""
        lost = {
            env_id: spec
            for env_id, (mark, spec) in self._adopted.items()
            if gymnasium.registry.get(env_id) is not spec and not _is_registered_as(env_id, mark)
        }
        gymnasium.registry.update(lost)
        return bool(lost)


def _is_registered_as(env_id: str, mark: bytes) -> bool:
    spec = gymnasium.registry.get(env_id)
    return bool(mark) and spec is not None and fingerprint(spec) == mark


def _load_spec(env_id: str, data: bytes, named: bool, load: Callable[[bytes], Any]) -> EnvSpec:
    """For an id that only a factory may ask for, an error waits until one does."""
    try:
        if not data:
            raise ArgumentError("Its entry point or its keywords cannot be pickled, or are huge.")
        spec: EnvSpec = load(data)
    except EnvServerError as error:
        how = ", otherwise than on the server" if env_id in gymnasium.registry else ""
        text = f"{env_id!r} is registered in your program{how}, and must be sent to the server."
        if named:
            raise type(error)(f"{text} {error}") from None
        return EnvSpec(env_id, partial(_refuse, type(error), f"{text} {error}"))
    return spec


def _refuse(kind: type[EnvServerError], text: str, /, **keywords: Any) -> NoReturn:
    raise kind(text)
