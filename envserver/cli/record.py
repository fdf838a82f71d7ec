"""`envserver record`."""

import re
import secrets
import time
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option, echo

from envserver.broker.operator import Operator, connect_as_operator, find_daemon, find_pool
from envserver.cli.filming import Frames, film, video_path
from envserver.monitoring.screen_reader import MAX_WATCHED_ENVS
from envserver.monitoring.screenshots import CompressedImage
from envserver.monitoring.viewer import Viewer, envs_of
from envserver.opening import make
from envserver_client.connecting import connect
from envserver_client.errors import AccessError, ArgumentError, DeadlineError
from envserver_client.options.declared import Options
from envserver_client.transport.channel import new_context

_POLL_SECONDS = 0.03
_STATUS_SECONDS = 0.5
_IDLE_SECONDS = 60.0


def record(
    game: Annotated[str | None, Argument(help="Play this game at random.")] = None,
    steps: Annotated[int, Option(min=1, help="Steps to film, a frame each.")] = 600,
    output: Annotated[
        Path | None, Option(help="An .mp4 or .gif file. [default: GAME.mp4 or pool-POOL.mp4]")
    ] = None,
    zoom: Annotated[int, Option(min=1, max=16, help="Enlarge each pixel this many times.")] = 2,
    num_envs: Annotated[int, Option(min=1, max=MAX_WATCHED_ENVS, help="Envs in the mosaic.")] = 1,
    fps: Annotated[int, Option(min=1, max=50, help="15 is a game's own speed.")] = 30,
    seed: Annotated[int, Option(min=0, help="Of the game and of the random actions.")] = 0,
    pool: Annotated[
        str | None, Option(help="In place of GAME, film a running pool, by its name or number.")
    ] = None,
    address: Annotated[
        str | None, Option(help="A daemon. [default: a private server; with --pool, your daemon]")
    ] = None,
    key: Annotated[Path | None, Option(help="A client key file.")] = None,
) -> None:
    """Film a game, or a pool that a learner is running, and print the file's path."""
    if (game is None) == (pool is None):
        raise ArgumentError("Name a game to play, or a running pool with --pool, but not both.")
    stem = re.sub(r"[^\w.-]+", "-", game.rpartition("/")[2] if game else f"pool-{pool}")
    output = video_path(output or Path(f"{stem}.mp4"), "record")
    if game is not None:
        frames = _record_game(game, num_envs, steps, seed, address, key)
    else:
        frames = _record_pool(str(pool), num_envs, steps, address, key)
    film(frames, steps, "steps", output, fps, zoom)


def _record_game(
    game: str, num_envs: int, steps: int, seed: int, address: str | None, key: Path | None
) -> Frames:
    options: Options = {"num_workers": 1, "name": "record", "render_mode": "rgb_array"}
    if address is None:
        envs = make(game, num_envs, **options)
    else:
        options["key"] = find_daemon(address, key)[0].key
        envs = connect(address, game, num_envs, **options)
    with envs:
        envs.reset(seed=seed)
        envs.action_space.seed(seed)
        for _ in range(steps):
            envs.step(envs.action_space.sample())
            pictures = envs.render()
            if not all(isinstance(each, np.ndarray) and each.ndim == 3 for each in pictures):
                raise ArgumentError(f"{game} renders no pictures.")
            yield pictures


def _record_pool(
    name: str, num_envs: int, steps: int, address: str | None, key: Path | None
) -> Frames:
    """A pool runs faster than video is encoded, so all images are collected before any is used."""
    queues: dict[int, deque[CompressedImage]] = {}
    failure: BaseException | None = None
    try:
        with connect_as_operator(address, key) as operator:
            _collect(queues, operator, name, num_envs, steps)
    except (KeyboardInterrupt, ArgumentError, OSError) as error:
        failure = error
    for _ in range(min([steps, *map(len, queues.values())]) if queues else 0):
        yield [queue.popleft().rgb() for queue in queues.values()]
    if failure is not None:
        raise failure


def _collect(
    queues: dict[int, deque[CompressedImage]],
    operator: Operator,
    name: str,
    num_envs: int,
    steps: int,
) -> None:
    pool = find_pool(operator.ask("status")["pools"], name)
    if operator.record is None:
        raise AccessError("Only the user who started a daemon can film it, from its machine.")
    if num_envs > len(here := envs_of(pool)):
        raise ArgumentError(f"--num-envs is {num_envs}, and the pool has {len(here)} envs here.")
    queues.update({env: deque() for env in here[:num_envs]})
    echo(f"Filming pool {pool['id']}...", err=True)
    recorder_id, numbers, missed = secrets.token_hex(8), dict.fromkeys(queues, -1), 0
    moved = checked = time.monotonic()
    server, token = operator.client.server, operator.record.token
    with new_context() as context, closing(Viewer(context, server, token)) as viewer:
        while unfinished := [env for env, queue in queues.items() if len(queue) < steps]:
            reply = viewer.peek(pool, _STATUS_SECONDS, recorder_id, film=unfinished)
            for env, screenshots in reply["film"].items():
                for screenshot in screenshots:
                    missed += screenshot["number"] != numbers[env] + 1
                    numbers[env], moved = screenshot["number"], time.monotonic()
                    queues[env].append(CompressedImage(*screenshot["picture"]))
            time.sleep(_POLL_SECONDS)
            if (now := time.monotonic()) - moved > _IDLE_SECONDS:
                raise DeadlineError(f"The pool has shown nothing new for {now - moved:.0f} s.")
            if now - checked > _STATUS_SECONDS:
                same = [
                    each for each in operator.ask("status")["pools"] if each["id"] == pool["id"]
                ]
                if not same:
                    raise ArgumentError(f"The pool closed before it had taken {steps:,} steps.")
                pool, checked = same[0], now
    if missed:
        echo(f"The film has {missed} cuts, where steps were lost.", err=True)
