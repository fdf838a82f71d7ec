"""The shape of a run in the history's first schema, whose rows have no checksum to show damage."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from envserver.monitoring.meter import Tally
from envserver.monitoring.saved_run import CLOSED, FAILED, LOST, SavedRun

Shape = Callable[[Any], bool]


def _number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _date(value: Any) -> bool:
    return _number(value) and 0 <= value < 9e9  # in nanoseconds it fits 63 bits


def _text(value: Any) -> bool:
    return type(value) is str and value.encode(errors="replace").decode() == value


def _optional(shape: Shape) -> Shape:
    return lambda value: value is None or shape(value)


def _list_of(shape: Shape) -> Shape:
    return lambda value: type(value) is list and all(map(shape, value))


def _tuple_of(*shapes: Shape) -> Shape:
    return lambda value: (
        type(value) is list
        and len(value) == len(shapes)
        and all(shape(each) for shape, each in zip(shapes, value, strict=True))
    )


def _by_name(shape: Shape) -> Shape:
    return lambda value: (
        type(value) is dict and all(_text(name) and shape(each) for name, each in value.items())
    )


def _fields(numbers: str = "", **others: Shape) -> Shape:
    shapes = {**dict.fromkeys(numbers.split(), _number), **others}
    return lambda value: (
        type(value) is dict
        and value.keys() == shapes.keys()
        and all(shape(value[name]) for name, shape in shapes.items())
    )


def _rising_counts(value: Any) -> bool:
    pairs = _list_of(_tuple_of(_number, _number))(value)
    return pairs and bool(value) and all(a[0] < b[0] for a, b in pairwise(value))


_SCORE = _optional(_fields("min max mean std"))
_SECONDS = _fields("emulating encoding waiting")
_SUMMARY = _fields(
    "id num_envs age silent steps steps_per_second pace games",
    run=_text,
    name=_optional(_text),
    env_id=_text,
    started_at=_date,
    ended_at=_date,
    total_steps=_optional(_number),
    progress=_optional(_number),
    seconds_left=_optional(_number),
    score=_SCORE,
    per_game=_by_name(_fields("envs games", score=_SCORE, recent=_optional(_fields("games mean")))),
    seconds=_SECONDS,
    recent_seconds=_SECONDS,
    events=_list_of(_fields(time=_date, text=_text)),
    workers=_list_of(
        _fields(
            "pid port first_env num_envs restarts cpu cpu_seconds memory",
            alive=lambda value: value is False,
        )
    ),
    reason=lambda value: value in (CLOSED, FAILED, LOST),
    error=_optional(_text),
)
_SERIES = _tuple_of(_list_of(_tuple_of(_date, _number, _number, _number)), _number)
_STATE = _fields(
    tallies=_by_name(_tuple_of(*[_number] * len(Tally._fields))),
    charts=_fields(
        whole=_SERIES,
        games=_by_name(_SERIES),
        latest=_by_name(_rising_counts),
        rates=_list_of(_number),
    ),
)


def has_the_first_shape(run: SavedRun) -> bool:
    return (
        _SUMMARY(run.summary)
        and _STATE(run.state)
        and run.state["charts"]["games"].keys() == run.state["charts"]["latest"].keys()
    )
