"""What an open page costs in steps/s: `python -m benchmarks.watching`.

Two equal pools take turns, one on a daemon that is watched and one on a daemon with no dashboard.
The first daemon's history is full.
The watcher is suspended while the second runs. It is first a stand-in that asks as the page does
and draws nothing, like a browser on another machine, and then Chromium on the same cores.
"""

import argparse
import asyncio
import multiprocessing
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import psutil
from playwright.sync_api import sync_playwright

import envserver
from benchmarks.laps import compare, lap
from benchmarks.runner import daemon
from envserver import RemoteVectorEnv
from envserver.broker.launching import launch_broker
from envserver.broker.operator import connect_as_operator
from envserver.broker.records import open_history
from envserver.monitoring.history import MOST_RUNS

_TILES = 16  # as on the page
_SETTLING_LAPS = 8  # a browser is busy with itself for a while after it starts


def _at(url: str, path: str) -> str:
    """Another path of the dashboard, with the same token."""
    return urlsplit(url)._replace(path=path).geturl()


async def _ask_as_the_page(url: str, num_envs: int, rate: int, ready: Any) -> None:
    question = {"tiles": list(range(min(_TILES, num_envs))), "focus": [0], "replay": []}
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(_at(url, "/live/status")) as status,
        session.ws_connect(_at(url, "/live/pools/1")) as pictures,
    ):
        for tick in count():
            if tick % rate == 0:
                await status.send_json({})
                await status.receive_str()
            await pictures.send_json(question)
            if '"stack"' in await pictures.receive_str():
                ready.set()
            await asyncio.sleep(1 / rate)


def _stand_in(url: str, num_envs: int, rate: int, ready: Any) -> None:
    asyncio.run(_ask_as_the_page(url, num_envs, rate, ready))


@contextmanager
def _requests(url: str, num_envs: int, rate: int) -> Iterator[list[psutil.Process]]:
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Event()
    process = spawn.Process(target=_stand_in, args=(url, num_envs, rate, ready), daemon=True)
    process.start()
    try:
        if not ready.wait(60):
            raise RuntimeError("The dashboard sent no pictures.")
        yield [psutil.Process(process.pid)]
        if not process.is_alive():
            raise RuntimeError("The page's stand-in ended early.")
    finally:
        process.kill()
        process.join()


@contextmanager
def _chromium(url: str) -> Iterator[tuple[list[psutil.Process], int]]:
    """Its processes, and the pictures a second that the page asks for."""
    flags = ["--disable-gpu", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.goto(_at(url, "/healthz"))  # the browser and the dashboard are now up
        started = time.perf_counter()
        page.goto(url)
        page.wait_for_selector(".ended")
        page.wait_for_selector(".stack canvas")
        print(f"The page has its runs and pictures after {time.perf_counter() - started:.2f} s")
        rate = int(page.input_value("[data-part=fps]"))
        yield [each for each in psutil.Process().children(True) if "chrom" in each.name()], rate
        page.wait_for_selector("body.live")


def _fill_history() -> None:
    """As many ended runs as are kept, each a copy of a real one."""
    with open(os.devnull, "wb") as log:
        process, address = launch_broker({"port": 0}, log)
    with envserver.connect(address, "Breakout", 64, name="an earlier run") as envs:
        envs.reset()
        for seed in range(10):
            lap(envs, seed)
    process.terminate()
    process.wait()
    history = open_history("earlier")
    real = history.find(history.ended(0, 1)[0]["run"])
    assert real is not None
    for number in range(MOST_RUNS):
        history.save(real._replace(summary={**real.summary, "run": f"{number:x}"}), is_open=False)
    history.close()


def _race(
    name: str,
    watched: RemoteVectorEnv,
    bare: RemoteVectorEnv,
    watcher: list[psutil.Process],
    pairs: int,
) -> None:
    def tell(order: str) -> None:
        for process in watcher:
            with suppress(psutil.NoSuchProcess):
                getattr(process, order)()

    def unwatched(seed: int) -> float:
        tell("suspend")
        try:
            return lap(bare, seed)
        finally:
            tell("resume")

    compare(name, lambda seed: lap(watched, seed), unwatched, pairs)


def measure(game: str, num_envs: int, pairs: int) -> None:
    with (
        daemon(_fill_history, dashboard=True) as address,
        daemon() as plain_address,
        envserver.connect(address, game, num_envs) as watched,
        envserver.connect(plain_address, game, num_envs) as bare,
    ):
        with connect_as_operator(address) as operator:
            url = operator.ask("status")["dashboard"]
        watched.reset(seed=0)
        bare.reset(seed=0)
        with _chromium(url) as (processes, rate):
            for seed in range(_SETTLING_LAPS // 2):
                lap(watched, seed)
                lap(bare, seed)
            _race(f"Chromium, {rate} pictures a second", watched, bare, processes, pairs)
        with _requests(url, num_envs, rate) as processes:
            _race("Its requests alone", watched, bare, processes, pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", nargs="?", default="Breakout")
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--pairs", type=int, default=30, help="of laps, in each comparison")
    asked = parser.parse_args()
    if shutil.which("chromium") is None:
        parser.error("chromium is not on PATH")
    measure(asked.game, asked.num_envs, asked.pairs)


if __name__ == "__main__":
    main()
