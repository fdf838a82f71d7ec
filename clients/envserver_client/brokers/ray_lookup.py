"""Joining a Ray cluster, and asking its broker actors where their brokers are.

Ray is imported late: it is optional, and slow to import.
"""

import json
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from envserver_client.errors import ArgumentError, ConnectError, EnvServerError

LOCAL = "ray"
"""The address of the cluster that this machine belongs to."""
NAMESPACE = "envserver"

_CLIENT_PORT = 10_001
# The head forks a server for each ray:// client, and now and then that dies at birth.
_PASSING_FAILURES = "Starting Ray client server failed", "psutil.ZombieProcess"
_ATTEMPTS = 3
_KNOCK_SECONDS = 5.0
_FIRST_ANSWER_SECONDS = 10.0
_NEXT_ANSWER_SECONDS = 2.0


def is_ray(address: object) -> bool:
    return isinstance(address, str) and address.strip().partition("://")[0] == LOCAL


def require_ray() -> None:
    if find_spec("ray") is None:
        raise ConnectError(
            "A Ray address needs Ray, which is not installed. Install envserver's extra `ray`."
        )


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Be a driver of a running cluster: `ray`, `ray://host[:port]` or its head's `host:port`."""
    require_ray()
    target = "auto" if address == LOCAL else locate(address)
    # Under `uv run`, Ray would upload the working folder, with any keys in it. It reads this once.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    import ray

    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            ray.init(target, namespace=NAMESPACE, log_to_driver=False, logging_level=logging.ERROR)
            break
        except Exception as error:  # Ray has no base class for these
            cause = " ".join(str(error).rpartition("Error: ")[2].split())
            if not (attempts_left and any(each in cause for each in _PASSING_FAILURES)):
                raise ConnectError(f"Cannot join the Ray cluster at {address!r}: {cause}") from None
            ray.shutdown()
    try:
        yield
    finally:
        ray.shutdown()


def locate(address: str) -> str:
    """The address with its port, if anything listens there. Ray itself would try for minutes."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        port = url.port or (_CLIENT_PORT if url.scheme else 0)
        if url.scheme not in ("", "ray") or not url.hostname or not port:
            raise ValueError
    except ValueError:
        raise ArgumentError(
            f"{address!r} is not a Ray address. Write ray://host:port, or ray on one of its nodes."
        ) from None
    try:
        socket.create_connection((url.hostname, port), _KNOCK_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise ConnectError(f"Cannot reach a Ray cluster at {address}: {error}") from None
    return address if url.port else f"ray://{url.netloc}:{port}"


def actors() -> dict[str, Any]:
    """The handle of every broker's actor by name, whether it runs or waits for a node."""
    import ray

    found = {}
    for name in sorted(map(str, ray.util.list_named_actors())):
        with suppress(ValueError):  # it has just been removed
            found[name] = ray.get_actor(name)
    return found


def whereabouts() -> dict[str, dict[str, Any] | None]:
    """What each actor says of its broker, or None for one that is not running."""
    import ray

    handles = actors()
    answers: dict[str, dict[str, Any] | None] = dict.fromkeys(handles)
    asked = {handle.whereabouts.remote(): name for name, handle in handles.items()}
    patience = _FIRST_ANSWER_SECONDS
    while asked and (ready := ray.wait(list(asked), timeout=patience)[0]):
        name = asked.pop(ready[0])
        with suppress(ray.exceptions.RayActorError):
            answers[name], patience = ray.get(ready[0]), _NEXT_ANSWER_SECONDS
    return answers


def main() -> None:
    """Write one line of JSON: the brokers, or an error."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as pipe:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Ray prints
        try:
            with joined(json.load(sys.stdin)["address"]):
                brokers = list(whereabouts().values())
                print(json.dumps({"brokers": brokers}), file=pipe, flush=True)
        except EnvServerError as error:
            print(json.dumps({"error": str(error)}), file=pipe, flush=True)
