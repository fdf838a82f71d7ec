"""Opening a pool on daemons, and checking the arguments of any pool."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata
from numbers import Integral
from typing import Any

import gymnasium
from typing_extensions import Unpack

from envserver_client import limits
from envserver_client.brokers.calls import Server
from envserver_client.brokers.placement import Directory, FixedDirectory
from envserver_client.brokers.ray_directory import RayDirectory
from envserver_client.brokers.ray_lookup import is_ray
from envserver_client.errors import ArgumentError, ConnectError
from envserver_client.options.declared import POOL_OPTIONS, Options, explains
from envserver_client.options.protocols import PROTOCOLS
from envserver_client.options.reading import check_options, refuse_none, without_facts
from envserver_client.options.settings import one_of, whole
from envserver_client.options.sources import label, read_sources
from envserver_client.pool.base import ClientOptions, Pool
from envserver_client.remote.pool import RemotePool
from envserver_client.system import failures
from envserver_client.system.variables import unknown_variables, warn_once
from envserver_client.transport.addresses import parse_address
from envserver_client.transport.keys import find_client_key
from envserver_client.vector_env import RemoteVectorEnv
from envserver_client.window import WindowedVectorEnv, require_pygame

Source = str | os.PathLike[str] | Callable[[], gymnasium.Env[Any, Any]]
Sources = Source | Sequence[Source]
Addresses = str | Sequence[str] | None


@explains(Options)
def connect(
    address: Addresses, env_id: Sources, num_envs: int | None = None, **options: Unpack[Options]
) -> RemoteVectorEnv:
    """Open a pool on a daemon, across a list of them, or on a Ray cluster's brokers.

    `address` is "host:port", a list of those, or "ray". None reads ENVSERVER_ADDRESS. `env_id` is a
    game, a Gymnasium id or a function that makes an env, or a list with one for each env.
    """
    client, sources, num_envs, checked = read_arguments(env_id, num_envs, options)
    if client.num_workers == 0:
        raise ArgumentError(
            "num_workers=0 runs the envs in this process, so it takes no address. Use make()."
        )
    directory = _directory(address, options.get("key"), client.timeout)
    failures.watch_exit()
    return vector_env_of(RemotePool(directory, sources, num_envs, checked, client))


def connect_or_make(
    address: Addresses, env_id: Sources, num_envs: int | None = None, **options: Any
) -> RemoteVectorEnv:
    """For the adapters: `connect` if there is an address, and otherwise `make`.

    ENVSERVER_ADDRESS counts as an address, unless `num_workers=0` asks for this process.
    """
    in_process = isinstance(options.get("num_workers"), Integral) and options["num_workers"] == 0
    if address is None and (in_process or not os.environ.get("ENVSERVER_ADDRESS")):
        return _installed_make()(env_id, num_envs, **options)
    return connect(address, env_id, num_envs, **options)


@cache
def _installed_make() -> Callable[..., RemoteVectorEnv]:
    try:
        entries = metadata.distribution("envserver").entry_points
        (entry,) = entries.select(group="envserver_client", name="make")
    except (metadata.PackageNotFoundError, ValueError):
        raise ConnectError(
            "Only envserver's client is installed, so it cannot run envs by itself. Give the "
            "address of a daemon, set ENVSERVER_ADDRESS, or install this release of envserver."
        ) from None
    make: Callable[..., RemoteVectorEnv] = entry.load()
    return make


def vector_env_of(pool: Pool) -> RemoteVectorEnv:
    return WindowedVectorEnv(pool) if pool.options.window else RemoteVectorEnv(pool)


def _take_window(options: dict[str, Any]) -> bool:
    """Whether a window is asked for. The envs themselves then render to arrays."""
    keywords = options.get("env_kwargs")
    if isinstance(keywords, Mapping) and keywords.get("render_mode") == "human":
        options["env_kwargs"] = {name: keywords[name] for name in keywords if name != "render_mode"}
        options["render_mode"] = "human"
    if options.get("render_mode") is None:
        return False
    window: bool = one_of("rgb_array", "human")("render_mode", options["render_mode"]) == "human"
    options["render_mode"] = "rgb_array"
    if window:
        require_pygame()
    return window


def read_arguments(
    env_id: Any, num_envs: Any, options: Mapping[str, Any]
) -> tuple[ClientOptions, list[Any], int, dict[str, Any]]:
    """The client's options, the ids or factories, the number of envs, and the envs' options."""
    for warning in unknown_variables():
        warn_once(warning)
    options = without_facts(options)
    given = {name: options.pop(name) for name in POOL_OPTIONS if name in options}
    refuse_none(given)
    given.pop("key", None)
    client = ClientOptions(
        window=_take_window(options),
        **{n: POOL_OPTIONS[n](n, value) for n, value in given.items() if value is not None},
    )
    checked = check_options(options)
    checked = {**PROTOCOLS.get(client.protocol or "", {}), **checked}
    sources = read_sources(env_id)
    num_envs = whole(1, limits.ENVS)("num_envs", len(sources) if num_envs is None else num_envs)
    if len(sources) not in (1, num_envs):
        raise ArgumentError(f"There are {len(sources)} ids or factories for {num_envs} envs.")
    if (client.batch_size or 0) > num_envs:
        raise ArgumentError(f"batch_size is {client.batch_size}, and there are {num_envs} envs.")
    return replace(client, label=label(sources)), sources, num_envs, checked


def _directory(address: Addresses, key: object, timeout: float) -> Directory:
    if address is None and not (address := os.environ.get("ENVSERVER_ADDRESS")):
        raise ArgumentError("Give a daemon's address, or set ENVSERVER_ADDRESS, or use make().")
    if isinstance(address, str):
        address = address.split(",")
    listed = address if isinstance(address, list | tuple) else [address]
    if not listed:
        raise ArgumentError("The list of addresses is empty.")
    if any(map(is_ray, listed)):
        if len(listed) > 1:
            raise ArgumentError("A Ray address stands for all of its brokers, so give it alone.")
        return RayDirectory(str(listed[0]).strip(), timeout)
    client_key = find_client_key(key)
    servers = (Server(parse_address(each), client_key) for each in listed)
    return FixedDirectory(list(dict.fromkeys(servers)))
