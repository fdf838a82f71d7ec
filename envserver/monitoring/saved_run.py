"""A run as the history keeps it."""

from functools import reduce
from typing import Any, NamedTuple

from envserver.monitoring.charts import Charts
from envserver.monitoring.figures import statistics
from envserver.monitoring.meter import Reading, Tally

CLOSED, FAILED, LOST = "closed", "failed", "lost"


class SavedRun(NamedTuple):
    summary: dict[str, Any]
    """Its entry under `ended` in the status document, and a digest of its `client`."""
    state: dict[str, Any]
    """What it takes to draw its charts, and to go on with it.

    `meters` has, by the name of each meter's file, the reading that `tallies` includes.
    `place` has the port, threads and envs of a run that its daemon has interrupted. `closed_at` is
    when the daemon ended it, and `evicted` says whether the operator did.
    """


def score_figures(tallies: dict[str, Tally], charts: Charts) -> dict[str, Any]:
    """The part of a run's status that is about its finished games."""
    overall = reduce(Tally.plus, tallies.values(), Tally())
    return {
        "games": int(overall.games),
        "score": statistics(overall),
        "per_game": {
            name: {
                "envs": int(tally.envs),
                "games": int(tally.games),
                "score": statistics(tally),
                "recent": charts.recent(name),
            }
            for name, tally in tallies.items()
        },
    }


def brought_up_to_date(run: SavedRun, readings: dict[str, Reading], date: float) -> SavedRun:
    """The run with what its meters counted after it was saved, until `date`."""
    summary, state = dict(run.summary), run.state
    saved = {name: Tally(*each) for name, each in state["tallies"].items()}
    tallies, counted = dict(saved), dict(state.get("meters", {}))
    for file, reading in readings.items():
        steps_before, tallies_before = counted.get(file, (0, {}))
        summary["steps"] += max(0, int(reading.steps - steps_before))
        for name, tally in reading.tallies.items():
            if tally.games >= (before := Tally(*tallies_before.get(name, ()))).games:
                tallies[name] = tallies.get(name, Tally()).plus(tally.since(before))
        counted[file] = reading
    if tallies == saved:
        return run
    charts = Charts(summary["started_at"], state["charts"])
    date = max(date, summary["ended_at"], charts.last_date)
    charts.update(date, summary["steps"], tallies)
    age = date - summary["started_at"]
    summary.update(score_figures(tallies, charts), ended_at=date, age=age)
    summary["pace"] = summary["steps"] / age if age > 0 else 0.0
    if summary["total_steps"]:
        envs = sum(tally.envs for tally in tallies.values()) or summary["num_envs"]
        share = summary["total_steps"] * envs / summary["num_envs"]
        summary["progress"] = min(1.0, summary["steps"] / share)
    return SavedRun(
        summary, {**state, "tallies": tallies, "charts": charts.save(), "meters": counted}
    )
