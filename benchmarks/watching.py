"""What an open dashboard costs a learner: `python -m benchmarks.watching`.

One pool plays at random, flat out, while three conditions take turns:

- none: no page is open.
- requests: a small client asks for all that the page does, and draws nothing. It stands for a
  browser on another machine, though its own CPU time is spent here.
- chromium: the real page in headless Chromium, drawn in software on the cores of the daemon and the
  learner.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import count
from typing import Any

import aiohttp
import psutil
from playwright.sync_api import Page, sync_playwright
from rich.console import Console
from rich.progress import track

import envserver
from envserver.server.operator import reach
from envserver_client.processes import launch_broker

_TILES = 16  # as on the page
_SETTLE_SECONDS = 3.5  # a page has loaded by then, and a worker has dropped the tapes of the last
_ROLES = {"dashboard": "envserver dashboard", "broker": "envserver broker", "browser": "chrom"}

Condition = Callable[[], AbstractContextManager[object]]


async def _ask_as_the_page(url: str, num_envs: int, rate: int, ready: Any) -> None:
    question = {"tiles": list(range(min(_TILES, num_envs))), "focus": [0], "replay": []}
    async with (
        aiohttp.ClientSession(url) as session,
        session.ws_connect("/live/status") as status,
        session.ws_connect("/live/pools/1") as pictures,
    ):
        began = time.monotonic()
        for tick in count():
            if tick % rate == 0:
                await status.send_json({})
                await status.receive_str()
            await pictures.send_json(question)
            if '"stack"' in await pictures.receive_str():
                ready.set()
            await asyncio.sleep(began + (tick + 1) / rate - time.monotonic())


def _stand_in(url: str, num_envs: int, rate: int, ready: Any) -> None:
    asyncio.run(_ask_as_the_page(url, num_envs, rate, ready))


@contextmanager
def _requests(url: str, num_envs: int, rate: int) -> Iterator[None]:
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Event()
    process = spawn.Process(target=_stand_in, args=(url, num_envs, rate, ready), daemon=True)
    process.start()
    try:
        if not ready.wait(60):
            raise RuntimeError("The dashboard sent no pictures.")
        yield
        if not process.is_alive():
            raise RuntimeError("The page's stand-in ended early.")
    finally:
        process.kill()
        process.join()


@contextmanager
def _open(page: Page, url: str) -> Iterator[None]:
    page.goto(url)
    page.wait_for_selector(".stack canvas")
    yield
    page.wait_for_selector("body.live")
    page.goto("about:blank")


def _cpu_seconds() -> dict[str, float]:
    used = dict.fromkeys(_ROLES, 0.0)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(process.cmdline())
            for role, mark in _ROLES.items():
                used[role] += sum(process.cpu_times()[:4]) * (mark in title[:40])
    return used


def _play(envs: envserver.RemoteVectorEnv, seconds: float) -> dict[str, float]:
    """Steps a second, and the milliseconds of CPU a second that the other processes took."""
    actions = [envs.action_space.sample() for _ in range(97)]
    before, began, calls = _cpu_seconds(), time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        envs.step(actions[calls % len(actions)])
        calls += 1
    cpu = {role: 1000 * (now - before[role]) / elapsed for role, now in _cpu_seconds().items()}
    return {"steps_per_second": calls * envs.num_envs / elapsed, **cpu}


def measure(game: str, num_envs: int, rounds: int, seconds: float) -> dict[str, Any]:
    with ExitStack() as cleanup:
        config = {"port": 0, "dashboard": True, "owner": os.getpid()}
        broker, address = launch_broker(config, cleanup.enter_context(open(os.devnull, "wb")))
        cleanup.callback(broker.wait)
        cleanup.callback(broker.terminate)
        with reach(address) as operator:
            url = operator.ask("status")["dashboard"]
        envs = cleanup.enter_context(envserver.connect(address, game, num_envs))
        envs.reset(seed=0)
        envs.action_space.seed(0)
        playwright = cleanup.enter_context(sync_playwright())
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        page = cleanup.enter_context(browser).new_page(viewport={"width": 1280, "height": 900})
        with _open(page, url):  # a browser is busy with itself for a while after it starts
            _play(envs, 3 * _SETTLE_SECONDS)
            rate = int(page.input_value("[data-part=fps]"))
        conditions: dict[str, Condition] = {
            "none": nullcontext,
            "requests": partial(_requests, url, num_envs, rate),
            "chromium": partial(_open, page, url),
        }
        names = list(conditions)
        turns = [names[(place + turn) % 3] for turn in range(rounds) for place in range(3)]
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in names}
        for name in track(turns, "Measuring", auto_refresh=False, console=Console(stderr=True)):
            with conditions[name]():
                _play(envs, _SETTLE_SECONDS)
                runs[name].append(_play(envs, seconds))
        setup = {name: envs.settings[name] for name in ("engine", "num_envs", "num_workers")}
    setup["pictures_a_second"] = rate
    return {"game": game, **setup, "conditions": {n: _summary(runs[n], runs["none"]) for n in runs}}


def _summary(runs: list[dict[str, float]], bare: list[dict[str, float]]) -> dict[str, Any]:
    """Medians. A cost is against the run with no page in the same round."""
    pairs = zip(runs, bare, strict=True)
    costs = [1 - run["steps_per_second"] / other["steps_per_second"] for run, other in pairs]
    medians = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    return {**medians, "cost": statistics.median(costs), "costs": costs}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("game", nargs="?", default="Breakout")
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--json", action="store_true")
    asked = parser.parse_args()
    if min(asked.rounds, asked.seconds) <= 0:
        parser.error("--rounds and --seconds must be above 0")
    if shutil.which("chromium") is None:
        parser.error("chromium is not on PATH")
    result = measure(asked.game, asked.num_envs, asked.rounds, asked.seconds)
    if asked.json:
        print(json.dumps(result, indent=2))
        return
    print("{game}, {num_envs} envs, {num_workers} workers, {engine} engine,".format(**result))
    print(f"{result['pictures_a_second']} pictures a second\n")
    print("| Watcher | Steps/s | Cost (range) | CPU ms/s: dashboard | broker | browser |")
    print("|---|---|---|---|---|---|")
    for name, row in result["conditions"].items():
        cost = f"{row['cost']:.1%} ({min(row['costs']):.1%} to {max(row['costs']):.1%})"
        cpu = " | ".join(f"{row[role]:.0f}" for role in _ROLES)
        print(f"| {name} | {row['steps_per_second']:,.0f} | {cost} | {cpu} |")
    print("\n`requests` leaves out the browser's own work. In `chromium` it is on the same cores.")


if __name__ == "__main__":
    main()
