"""A daemon's status, laid out for a terminal. Users' text goes in as `Text`, never as markup."""

from typing import Any

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from envserver.monitoring.figures import format_duration, printable


def render(status: dict[str, Any]) -> RenderableType:
    head = Text(printable(status["address"]), "bold")
    head.append(
        f"  pid {status['pid']}, up {format_duration(status['uptime'])}, {status['workers']} of "
        f"{status['max_workers']} workers, {status['steps']:,} steps",
        "not bold",
    )
    parts: list[RenderableType] = [head]
    if status["dashboard"]:
        parts.append(Text(f"Dashboard: {printable(status['dashboard'])}"))
    for pool in status["pools"]:
        parts += ["", _title(pool), *(_indented(t) for t in (_figures(pool), _workers(pool)))]
    return Group(*parts, *([] if status["pools"] else ["No pools."]))


def _indented(table: Table) -> RenderableType:
    return Padding(table, (0, 0, 0, 2), expand=False)


def _title(pool: dict[str, Any]) -> Text:
    name = f"{printable(pool['name'])}  " if pool["name"] else ""
    what = f"{pool['num_envs']} x {printable(pool['env_id'])}, open {format_duration(pool['age'])}"
    return Text.assemble((f"Pool {pool['id']}  ", "bold"), (name, "bold cyan"), what)


def _figures(pool: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim")
    table.add_column()
    table.add_row("Speed", f"{pool['steps_per_second']:,.0f} steps/s, {pool['steps']:,} steps")
    if pool["progress"] is not None:
        left = pool["seconds_left"]
        progress = Table.grid(padding=(0, 1))
        progress.add_row(
            f"{pool['progress']:.1%} of {pool['total_steps']:,}, "
            + ("paused" if left is None else f"{format_duration(left)} left"),
            ProgressBar(1, pool["progress"], width=20),
        )
        table.add_row("Progress", progress)
    games = f"{pool['games']:,}"
    if score := pool["score"]:
        games += "; score min {min:,.0f}, mean {mean:,.1f}, max {max:,.0f}, std {std:,.1f}".format(
            **score
        )
    table.add_row("Games", games)
    total = sum(pool["seconds"].values()) or 1
    split = (
        "{emulating:.0%} emulating, {encoding:.0%} encoding, {waiting:.0%} waiting for the learner"
    )
    table.add_row("Time", split.format(**{k: v / total for k, v in pool["seconds"].items()}))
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
