"""The learner's side of users' values: each crosses the wire as itself, or not at all."""

import logging
from dataclasses import dataclass
from typing import Any

from envserver_client import limits
from envserver_client.errors import AccessError, ArgumentTypeError
from envserver_client.protocol import values
from envserver_client.protocol.entries import sift
from envserver_client.protocol.messages import Part
from envserver_client.protocol.pickles import dump_for_worker, load_in_learner


@dataclass(frozen=True, eq=False)
class _Unloadable:
    """Holds an object's place until it is known whether that is in an info."""

    error: ArgumentTypeError


class Objects:
    def __init__(self, allow_pickle: bool) -> None:
        self.refusal = ""
        """Why a worker of the pool takes no pickles, if one does not."""
        self.load = self._load_or_mark if allow_pickle else None
        """For auxiliary outputs, which must then go through `sifted`."""
        self._marked = False
        self._warned: set[str] = set()

    def pack(self, content: object) -> bytes:
        return values.pack_exactly(content, self._dump)

    def _dump(self, item: object) -> bytes:
        if self.refusal:  # a worker would say so too, but other shards might have moved by then
            kind = type(item).__qualname__
            raise AccessError(f"The {kind} {item!r:.80} is not plain data. {self.refusal}")
        return dump_for_worker(item)

    def unpack(self, document: Part, name: str) -> Any:
        """`name` is what an error calls the value."""
        try:
            return self._unpack(document, self.load and _load)
        except ArgumentTypeError as error:
            raise ArgumentTypeError(f"The envs' {name} cannot be received. {error}") from None

    def unpack_entries(self, document: Part, name: str) -> dict[Any, Any]:
        return sift(self._unpack(document, self.load), name, _loaded, self.warn)

    def _unpack(self, document: Part, load: values.Load) -> Any:
        return values.unpack(document, limits.AUX_BYTES, pickles=load, with_spaces=True)

    def _load_or_mark(self, data: bytes) -> Any:
        try:
            return _load(data)
        except ArgumentTypeError as error:
            self._marked = True
            return _Unloadable(error)

    def sifted(self, aux: dict[str, Any]) -> dict[str, Any]:
        """Less the infos' entries that could not be loaded. Such an observation is an error."""
        if self._marked:
            aux["infos"] = [sift(info, "infos", _loaded, self.warn) for info in aux["infos"]]
            values.pack_exactly(aux.get("observations"), _check_observation, True)
            self._marked = False
        return aux

    def warn(self, text: str) -> None:
        """Once for each first sentence, since the rest may change from step to step."""
        if (subject := text.partition(" is left out. ")[0]) not in self._warned:
            self._warned.add(subject)
            logging.getLogger("envserver").warning("%s", text)


def _load(data: bytes) -> Any:
    try:
        return load_in_learner(data)
    except Exception as error:
        raise ArgumentTypeError(f"Loading its pickle raised {error!r}.") from None


def _loaded(item: object) -> object:
    if isinstance(item, _Unloadable):
        raise item.error
    return item


def _check_observation(item: object) -> bytes:
    if isinstance(item, _Unloadable):
        raise ArgumentTypeError(f"The envs' observation cannot be received. {item.error}")
    return b""
