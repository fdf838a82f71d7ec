"""The Ray actor that runs one ordinary broker. When either of the two ends, so does the other."""

import os
import shutil
import subprocess
import threading
from typing import Any

import ray
import zmq

from envserver.broker.launching import launch_broker
from envserver.broker.records import writable_state_folder
from envserver.transport.keyring import Keyring, write_private

_STOP_SECONDS = 10.0


def live_nodes() -> dict[str, dict[str, Any]]:
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return {node["NodeID"]: node for node in nodes if node["Alive"]}


def new_keys() -> dict[str, str]:
    """The keys of a whole cluster. Ray passes them to an actor again when it restarts it."""
    names = "server_public", "server_secret", "client_public", "client_secret"
    keys = *zmq.curve_keypair(), *zmq.curve_keypair()
    return {name: key.decode() for name, key in zip(names, keys, strict=True)}


def _write_keys(keys: dict[str, str], keyring: Keyring) -> None:
    keyring.folder.mkdir(0o700)
    (keyring.folder / "clients").mkdir()
    server = {"public": keys["server_public"], "secret": keys["server_secret"]}
    write_private(keyring.server_file, server)
    write_private(keyring.folder / "clients" / "ray.json", {"public": keys["client_public"]})


class BrokerActor:
    """Its methods use only built-in types: Ray sends their signatures to clients that lack ours."""

    def __init__(self, keys: dict[str, str], config: dict[str, Any]) -> None:
        """`config` holds fields of the broker's Config."""
        context = ray.get_runtime_context()
        self._keys, self._cpus, self._node = keys, config["cores"], context.get_node_id()
        host = live_nodes()[self._node]["NodeManagerAddress"]
        # An actor keeps its id, so a restart takes over the folder that a killed one left.
        self._folder = writable_state_folder() / f"ray-{context.get_actor_id()}"
        self._remove_keys()
        _write_keys(keys, Keyring(self._folder))
        own = {"host": host, "keys": str(self._folder), "owner": os.getpid()}
        try:
            self._process, self._address = launch_broker({**config, **own})
        except BaseException:
            self._remove_keys()
            raise
        self._stopping = False
        threading.Thread(target=self._exit_with_broker, daemon=True).start()

    def _exit_with_broker(self) -> None:
        self._process.wait()
        if not self._stopping:
            self._remove_keys()
            os._exit(1)  # Ray restarts an actor that crashes, but not one that exits cleanly

    def _remove_keys(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def whereabouts(self) -> dict[str, Any]:
        keys = self._keys
        return {
            "address": self._address,
            "key": [keys["client_public"], keys["client_secret"], keys["server_public"]],
            "node": self._node,
            "cpus": self._cpus,
        }

    def keys(self) -> dict[str, str]:
        return self._keys

    def stop(self) -> None:
        self._stopping = True
        self._process.terminate()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._remove_keys()
