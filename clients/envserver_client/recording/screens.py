"""Every frame of one recorded game, also those that its steps skip."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from envserver_client import table as t
from envserver_client.frames.deltas import Bytes
from envserver_client.options.settings import DISABLED
from envserver_client.pool.moves import Restore
from envserver_client.recording import files
from envserver_client.recording.files import Kind
from envserver_client.recording.player import Order, Player
from envserver_client.recording.reader import Game, Recording
from envserver_client.vector_env import RemoteVectorEnv

_PER_ENV = "seeds", "states", "values"


def screens(recording: Recording, game: Game) -> Iterator[Bytes]:
    """The env plays its steps alone. A second env plays each of them again, a frame at a time."""
    by_frame = {
        "frame_skip": 1,
        "env_frame_skip": 1,
        "autoreset_mode": DISABLED,
        "max_episode_frames": None,
    }
    with recording._open(game.env) as envs, recording._open(game.env, **by_frame) as slow:
        player = Player(envs, recording.settings)
        table = envs._pool.observations.table[:, 0]
        for number, order in _orders_of_env(recording, game, player):
            if isinstance(order, dict):
                player.apply(order)
            elif number < game.steps.start or table[t.PHASE] == t.ENDED:
                player.step(None, order)
            else:
                before, state = int(table[t.FRAME_NUMBER]), envs.snapshot()._states
                info = player.step(None, order).info
                frames = int(info.get("final_info", info)["frame_number"][0]) - before
                yield from _by_frame(slow, list(state), order, frames)


def _by_frame(
    envs: RemoteVectorEnv, state: list[bytes], action: Any, frames: int
) -> Iterator[Bytes]:
    envs._operations.steps.restore(None, Restore(state, None, False), lambda: None)
    envs.set_attr("episodic_life", False)
    for _ in range(frames):
        _, _, terminated, truncated, _ = envs.step(action)
        yield envs.render()[0]
        if terminated[0] or truncated[0]:
            return


def _orders_of_env(recording: Recording, game: Game, player: Player) -> Iterator[tuple[int, Any]]:
    """From the last keyframe before the game, which it loads, to the game's end."""
    first = recording._keyframes(game.steps.start)[-1]
    with recording._reading() as file:
        keyframe = files.read(file, recording._blocks[first])
        switches = {
            name: [each[game.env]]
            for name, each in keyframe.items()
            if name not in ("ids", "states")
        }
        player.load_keyframe({"ids": [], **(_own((None, keyframe), game.env) or {}), **switches})
        for place in recording._places(Kind.ORDERS, first):
            number = recording._firsts[place]
            for order in recording._orders(file, place)[1]:
                if number >= game.steps.stop:
                    return
                if (own := _own(order, game.env)) is not None:
                    yield number, own
                number += not isinstance(order[1], dict)


def _own(order: Order, env: int) -> Any:
    """This env's part of an order, as for a pool of one."""
    ids, content = order
    named = content["ids"] if isinstance(content, dict) else ids
    rows = [env] if named is None else np.flatnonzero(np.equal(named, env)).tolist()
    if not rows:
        return None
    if not isinstance(content, dict):
        return content[rows]
    parts = {name: [content[name][rows[0]]] for name in _PER_ENV if content.get(name) is not None}
    return {**content, **parts, "ids": [0]}
