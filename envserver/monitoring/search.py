"""Finding ended runs by their words, and putting them in order."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from envserver.monitoring.history import MOST_RUNS


class Query(NamedTuple):
    """An empty field leaves nothing out."""

    words: str = ""
    reason: str = ""
    owner: str = ""
    game: str = ""
    sort: str = ""


class _Entry(NamedTuple):
    summary: str
    text: str
    reason: str
    owner: str
    games: tuple[str, ...]
    name: str
    steps: int
    score: float


_ORDERS: dict[str, Callable[[int, _Entry], Any]] = {
    "oldest": lambda place, _: -place,
    "name": lambda _, entry: (not entry.name, entry.name),
    "steps": lambda _, entry: -entry.steps,
    "score": lambda _, entry: -entry.score,
}


@lru_cache(MOST_RUNS)
def _entry(summary: str) -> _Entry:
    """Errors are not searched, since not every client may read them."""
    run = json.loads(summary)
    owner, name, games = run.get("owner") or "", run["name"] or "", tuple(run["per_game"])
    text = " ".join([name or f"Pool {run['id']}", run["env_id"], owner, run["run"], *games])
    means = [each["recent"]["mean"] for each in run["per_game"].values() if each["recent"]]
    score = sum(means) / len(means) if means else float("-inf")
    return _Entry(
        summary, text.casefold(), run["reason"], owner, games, name.casefold(), run["steps"], score
    )


def search(summaries: Sequence[str], query: Query, skip: int, count: int) -> dict[str, Any]:
    """`summaries` are in JSON, newest first. The reply also lists what there is to filter by."""
    entries, words = list(map(_entry, summaries)), query.words.casefold().split()
    found = [
        (place, entry)
        for place, entry in enumerate(entries)
        if query.reason in ("", entry.reason)
        and query.owner in ("", entry.owner)
        and query.game in ("", *entry.games)
        and all(word in entry.text for word in words)
    ]
    if order := _ORDERS.get(query.sort):
        found.sort(key=lambda pair: order(*pair))
    return {
        "ended": [json.loads(entry.summary) for _, entry in found[skip : skip + count]],
        "matching": len(found),
        "owners": sorted({entry.owner for entry in entries} - {""}),
        "games": sorted({game for entry in entries for game in entry.games}),
    }
