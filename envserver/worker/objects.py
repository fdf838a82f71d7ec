"""Packing what users' envs return, which may be any object. Nothing is ever sent in its place."""

from typing import Any

from envserver_client.errors import AccessError, ArgumentTypeError, EnvServerError
from envserver_client.protocol import pickles, values
from envserver_client.protocol.entries import sift

# Warnings travel in a reply's header.
_MOST_WARNINGS = 8
_WARNING_LENGTH = 400


class ObjectPacker:
    def __init__(self, allowed: bool, same_python: bool) -> None:
        """`allowed` is the learner's consent to pickles."""
        self._allowed, self._same_python = allowed, same_python
        self.warnings: dict[str, None] = {}

    def pack(self, value: object, name: str) -> bytes:
        """`name` is what an error calls the value."""
        try:
            return values.pack_exactly(value, self._dump, with_spaces=True)
        except EnvServerError as error:
            raise type(error)(f"The envs' {name} cannot be sent. {error}") from None

    def pack_aux(self, aux: Any) -> bytes:
        try:
            return values.pack_exactly(aux, with_spaces=True)
        except ArgumentTypeError:
            infos = [self.sendable(info, "infos") for info in aux["infos"]]
            return self.pack({**aux, "infos": infos}, "observation")

    def sendable(self, entries: dict[Any, Any], name: str) -> dict[Any, Any]:
        """The entries that can be sent, with a warning for each of the others."""
        return sift(entries, name, self._plain_or_pickled, self.warnings.setdefault)

    def take_warnings(self) -> dict[str, list[str]]:
        """Header fields for the reply that holds what has been packed."""
        taken, self.warnings = list(self.warnings), {}
        if more := taken[_MOST_WARNINGS:]:
            taken[_MOST_WARNINGS:] = [f"Another {len(more)} entries are left out too."]
        texts = [each[:_WARNING_LENGTH].encode("ascii", "replace").decode() for each in taken]
        return {"warnings": texts} if texts else {}

    def _plain_or_pickled(self, item: object) -> object:
        """An entry is pickled whole, so that a learner who cannot load it can leave it out."""
        try:
            values.pack_exactly(item, with_spaces=True)
        except ArgumentTypeError:
            if not self._allowed:
                values.pack_exactly(item, self._dump, with_spaces=True)  # names the part at fault
            return values.Pickled(self._dump(item))
        return item

    def _dump(self, item: object) -> bytes:
        what = f"A value of type {type(item).__qualname__}"
        if not self._allowed:
            raise AccessError(
                f"{what} is not plain data, and needs connect(..., allow_pickle=True)."
            )
        try:
            return pickles.dump_for_learner(item, self._same_python)
        except Exception as error:
            raise ArgumentTypeError(f"{what} cannot be pickled: {error!r}") from None
