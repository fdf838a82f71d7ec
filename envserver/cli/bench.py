"""`envserver bench`."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from typer import Argument, Option

from envserver.broker.operator import find_daemon
from envserver.opening import make
from envserver_client.brokers.ray_lookup import is_ray
from envserver_client.connecting import connect
from envserver_client.options.settings import real

_WARM_UP_STEPS = 5
_REFRESH_SECONDS = 0.25


def bench(
    game: Annotated[str, Argument()] = "Pong",
    address: Annotated[
        str | None, Option(help="As for `connect`. [default: a private server]")
    ] = None,
    num_envs: int = 64,
    num_workers: Annotated[
        int | None, Option(help="0 runs the envs in this process. [default: to fill the cores]")
    ] = None,
    num_threads: Annotated[
        int | None, Option(help="Of each worker, or of this process. [default: to fill the cores]")
    ] = None,
    seconds: float = 10.0,
    engine: Annotated[str | None, Option(help="auto, native or ale.")] = None,
    profile: Annotated[str | None, Option(help="[default: gymnasium]")] = None,
    key: Annotated[Path | None, Option(help="A client key file.")] = None,
    as_json: Annotated[bool, Option("--json/--no-json", help="Print JSON.")] = False,
) -> None:
    """Measure the agent steps a second that reach a learner, under random play."""
    real(0.001, 1e9)("--seconds", seconds)
    options: dict[str, Any] = {"engine": engine, "profile": profile, "name": "bench"}
    options.update(num_workers=num_workers, num_threads=num_threads)
    if address is None:
        envs = make(game, num_envs, key=key, **options)
    elif is_ray(address) or "," in address:
        envs = connect(address, game, num_envs, key=key, **options)
    else:  # the operator of a daemon needs no key of their own
        envs = connect(address, game, num_envs, key=find_daemon(address, key)[0].key, **options)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    with envs, Progress(*columns, console=Console(stderr=True), auto_refresh=False) as progress:
        task = progress.add_task("", total=seconds)
        envs.reset(seed=0)
        envs.action_space.seed(0)
        actions = [envs.action_space.sample() for _ in range(997)]
        for step in range(_WARM_UP_STEPS):
            envs.step(actions[step])
        before, started = envs.stats(), time.perf_counter()
        calls, elapsed, next_refresh = 0, 0.0, 0.0
        while elapsed < seconds:
            envs.step(actions[calls % len(actions)])
            calls, elapsed = calls + 1, time.perf_counter() - started
            if elapsed >= min(next_refresh, seconds):
                next_refresh = elapsed + _REFRESH_SECONDS
                text = f"{calls * num_envs / elapsed:>9,.0f} steps/s"
                progress.update(task, completed=elapsed, description=text, refresh=True)
        after = envs.stats()
    steps = calls * num_envs
    result = {
        "game": envs.settings.get("game", game),
        "engine": envs.settings["engine"],
        "c_extension": envs.settings.get("c_extension"),
        "num_envs": num_envs,
        "num_workers": envs.settings["num_workers"],
        "steps": steps,
        "seconds": elapsed,
        "steps_per_second": steps / elapsed,
        "bytes_per_step": (after["bytes_received"] - before["bytes_received"]) / steps,
    }
    line = (
        "{game}: {steps_per_second:,.0f} steps/s, {bytes_per_step:,.0f} bytes a step "
        "({num_envs} envs, {num_workers} workers, {engine} engine)"
    )
    result["num_threads"] = envs.settings["num_threads"]
    if num_workers == 0:
        line = (
            "{game}: {steps_per_second:,.0f} steps/s "
            "({num_envs} envs, in process on {num_threads} threads, {engine} engine)"
        )
    print(json.dumps(result) if as_json else line.format(**result))
