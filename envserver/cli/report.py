"""A daemon's status, laid out for a terminal. Users' text goes in as `Text`, never as markup."""

import time
from typing import Any

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from envserver.monitoring.figures import IDLE_SECONDS, format_duration, printable

_ENDED_SHOWN = 5
_COLOURS = {"closed": "green", "failed": "red", "lost": "yellow"}
_SILENT_SECONDS = 25  # a live client renews its lease at least every ten


def render(status: dict[str, Any]) -> RenderableType:
    head = Text(printable(status["address"]), "bold")
    head.append(
        f"  pid {status['pid']}, up {format_duration(status['uptime'])}, "
        f"{status['workers']} workers on {status['threads']} of {status['max_workers']} threads, "
        f"{status['steps']:,} steps",
        "not bold",
    )
    parts: list[RenderableType] = [head]
    if status["dashboard"]:
        parts.append(Text(f"Dashboard: {printable(status['dashboard'])}"))
    if status["draining"]:
        parts.append(Text("Draining: it takes no new pools, and stops after the last.", "yellow"))
    for each in status["waiting"]:
        parts.append(Text(f"Waiting for room for {each['waited']:.0f} s: {_what(each)}", "yellow"))
    for pool in status["pools"]:
        parts += ["", _title(pool), *(_indented(t) for t in (_figures(pool), _workers(pool)))]
    parts += [] if status["pools"] else ["No pools."]
    if ended := status["ended"]:
        shown = ended[:_ENDED_SHOWN]
        parts += [
            "",
            Text(f"Ended runs: the last {len(shown)} of {status['ended_count']:,}", "bold"),
        ]
        parts += map(_ended, shown)
    return Group(*parts)


def _ended(run: dict[str, Any]) -> RenderableType:
    reason, name = run["reason"], printable(run["name"] or f"Pool {run['id']}")
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run["ended_at"]))
    facts = f"{_what(run)}, {run['steps']:,} steps in {format_duration(run['age'])}"
    lines = [
        Text.assemble((name, "cyan"), "  ", (f"{reason} at {when}", _COLOURS[reason]), f"  {facts}")
    ]
    if run["error"]:
        lines.append(Text(f"  {printable(run['error'])}"))
    means = [
        f"{printable(game)} {each['recent']['mean']:,.1f}"
        for game, each in run["per_game"].items()
        if each["recent"]
    ]
    if means:
        lines.append(Text(f"  Last mean score: {', '.join(means)}"))
    return Padding(Group(*lines), (0, 0, 0, 2), expand=False)


def _what(pool: dict[str, Any]) -> str:
    owner = f", for {printable(pool['owner'])}" if pool["owner"] else ""
    joint = " envs in all, of" if ", " in pool["env_id"] else " x"
    return f"{pool['num_envs']}{joint} {printable(pool['env_id'])}{owner}"


def _indented(table: Table) -> RenderableType:
    return Padding(table, (0, 0, 0, 2), expand=False)


def _title(pool: dict[str, Any]) -> Text:
    name = f"{printable(pool['name'])}  " if pool["name"] else ""
    what = f"{_what(pool)}, open {format_duration(pool['age'])}"
    return Text.assemble((f"Pool {pool['id']}  ", "bold"), (name, "bold cyan"), what)


def _figures(pool: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim")
    table.add_column()
    table.add_row("Speed", f"{pool['steps_per_second']:,.0f} steps/s, {pool['steps']:,} steps")
    if pool["idle"] >= IDLE_SECONDS:
        table.add_row("Paused", Text(f"no step for {pool['idle']:.0f} s", "yellow"))
    if pool["silent"] > _SILENT_SECONDS:
        table.add_row("Learner", Text(f"not heard from for {pool['silent']:.0f} s", "yellow"))
    if pool["progress"] is not None:
        left = pool["seconds_left"]
        progress = Table.grid(padding=(0, 1))
        progress.add_row(
            f"{pool['progress']:.1%} of {pool['total_steps']:,}, "
            + ("paused" if left is None else f"{format_duration(left)} left"),
            ProgressBar(1, pool["progress"], width=20),
        )
        table.add_row("Progress", progress)
    per_game = pool["per_game"] or {"": {**pool, "recent": None}}  # its envs are not made yet
    for place, (game, each) in enumerate(per_game.items()):
        text = (f"{printable(game)}: " if len(per_game) > 1 else "") + f"{each['games']:,}"
        if score := each["score"]:
            text += (
                "; score min {min:,.0f}, mean {mean:,.1f}, max {max:,.0f}, std {std:,.1f}".format(
                    **score
                )
            )
        if (recent := each["recent"]) and recent["games"] < each["games"]:
            text += "; mean of the last {games:,}: {mean:,.1f}".format(**recent)
        table.add_row("" if place else "Games", Text(text))
    seconds = pool["recent_seconds"]
    total = sum(seconds.values()) or 1
    split = (
        "{emulating:.0%} emulating, {encoding:.0%} encoding, {waiting:.0%} waiting for the learner"
        ", in the last minute"
    )
    table.add_row("Time", split.format(**{k: v / total for k, v in seconds.items()}))
    return table


def _workers(pool: dict[str, Any]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("Worker", "Port", "Envs", "CPU", "Memory", "Restarts"):
        table.add_column(heading, justify="left" if heading == "Worker" else "right")
    for worker in pool["workers"]:
        first, last = worker["first_env"], worker["first_env"] + worker["num_envs"] - 1
        table.add_row(
            str(worker["pid"]),
            str(worker["port"]),
            f"{first}-{last}" if last > first else str(first),
            f"{worker['cpu']:.0%}" if worker["alive"] else "dead",
            f"{worker['memory'] / 2**20:,.0f} MiB",
            str(worker["restarts"]),
            style=None if worker["alive"] else "red",
        )
    return table
