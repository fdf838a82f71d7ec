"""Objects that are not plain data: those that a learner sends, and those that its envs return.

cloudpickle sends a script's own classes by value. Sent back the same way, they would overwrite the
originals' methods with copies. So each pickle for a worker is followed by a second one that numbers
its classes, and the worker's pickles refer to them by those numbers.
"""

import io
import pickle
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import cloudpickle
import numpy as np

from envserver_client.errors import ArgumentTypeError

_sent: WeakValueDictionary[str, type] = WeakValueDictionary()
"""In a learner."""
_received: WeakKeyDictionary[type, str] = WeakKeyDictionary()
"""In a worker."""


def _reduce_array(item: Any) -> Any:
    """NumPy's own pickle of an array drops the attributes that a subclass has given it."""
    if isinstance(item, np.ndarray) and getattr(item, "__dict__", None):
        kind = type(item)
        if (
            kind.__reduce__ is np.ndarray.__reduce__
            and kind.__reduce_ex__ is np.ndarray.__reduce_ex__
        ):
            reduced: Any = item.__reduce__()
            return *reduced[:2], (reduced[2], vars(item)), None, None, _fill
    return NotImplemented


def _fill(array: Any, state: tuple[Any, dict[str, Any]]) -> None:
    array.__setstate__(state[0])
    vars(array).update(state[1])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: object) -> Any:
        reduced = _reduce_array(item)
        return super().reducer_override(item) if reduced is NotImplemented else reduced


class _ToWorker(_Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: dict[str, type] = {}

    def reducer_override(self, item: object) -> Any:
        reduced = super().reducer_override(item)
        if reduced is not NotImplemented and isinstance(item, type):
            self.classes[f"{item.__qualname__} {id(item)}"] = item
        return reduced


def dump_for_worker(value: object) -> bytes:
    pickler = _ToWorker(file := io.BytesIO())
    try:
        pickler.dump(value)
        pickler.dump(dict(pickler.classes))
    except Exception as error:
        raise ArgumentTypeError(f"{value!r:.200} cannot be pickled: {error}") from error
    _sent.update(pickler.classes)
    return file.getvalue()


def load_in_worker(data: bytes) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    try:
        value = unpickler.load()
        _received.update({kind: name for name, kind in unpickler.load().items()})
    except Exception as error:
        raise ArgumentTypeError(
            f"The worker could not unpickle what was sent: {error!r}. "
            "Every module that it refers to must be installed on the server."
        ) from None
    return value


class _Numbered:
    def persistent_id(self, item: object) -> str | None:
        return _received.get(item) if isinstance(item, type) else None


class _ToLearner(_Numbered, _Pickler):
    pass


class _ToLearnerWithoutCode(_Numbered, pickle.Pickler):
    def reducer_override(self, item: object) -> Any:
        return _reduce_array(item)


def dump_for_learner(value: object, same_python: bool) -> bytes:
    """Code that is pickled by value would crash another version of Python."""
    (_ToLearner if same_python else _ToLearnerWithoutCode)(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _FromWorker(pickle.Unpickler):
    def persistent_load(self, name: str) -> type:
        return _sent[name]


def load_in_learner(data: bytes) -> Any:
    return _FromWorker(io.BytesIO(data)).load()
