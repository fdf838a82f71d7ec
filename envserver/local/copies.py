"""What users' envs return, made safe to keep: the envs may reuse their own arrays and dicts."""

from typing import Any

from envserver.envs.general import copy_if_possible
from envserver_client import limits
from envserver_client.errors import ArgumentTypeError
from envserver_client.protocol import values
from envserver_client.protocol.entries import sift
from envserver_client.system.variables import warn_once


def copy_of(value: Any) -> Any:
    """Plain data is copied exactly as it would arrive from a worker. Other objects are not sent
    anywhere, so they stay themselves, and need not be picklable.
    """
    objects: dict[bytes, Any] = {}

    def set_aside(item: object) -> bytes:
        objects[ticket := b"%d" % len(objects)] = item
        return ticket

    packed = values.pack_exactly(value, set_aside, with_spaces=True)
    return values.unpack(packed, limits.AUX_BYTES, pickles=objects.__getitem__, with_spaces=True)


def copy_of_aux(aux: dict[str, Any]) -> Any:
    """Infos and observations. The next step must not change them, so objects are copied too."""
    try:
        return values.unpack(values.pack_exactly(aux), limits.AUX_BYTES)
    except ArgumentTypeError:
        infos = [sift(info, "infos", copy_if_possible, warn_once) for info in aux["infos"]]
        return {**copy_if_possible({**aux, "infos": None}), "infos": infos}
