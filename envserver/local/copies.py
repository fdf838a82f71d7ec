"""What users' envs return, made safe to keep: the envs may reuse their own arrays and dicts."""

from collections.abc import Callable
from typing import Any

from envserver_client.protocol import limits, values


def copy_of(value: Any, copy_object: Callable[[Any], Any] = lambda item: item) -> Any:
    """Plain data is copied exactly as it would arrive from a worker. Other objects are not sent
    anywhere, so they need not be picklable.
    """
    objects: dict[bytes, Any] = {}

    def set_aside(item: object) -> Any:
        objects[ticket := b"%d" % len(objects)] = copy_object(item)
        return values.pickled(ticket)

    packed = values.pack(value, set_aside, exact=True)
    return values.unpack(packed, limits.EXTRAS_BYTES, pickles=objects.__getitem__, with_spaces=True)
