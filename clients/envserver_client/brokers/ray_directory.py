"""The brokers that `envserver cluster up` has put on a Ray cluster.

They are looked up by a short-lived process. A process can join Ray only once, and joining takes
over its signal handlers and ends it if the head is lost, so the learner's is left alone.
"""

import json
import logging
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import IO

from envserver_client.brokers import ray_lookup
from envserver_client.brokers.calls import Server
from envserver_client.brokers.processes import launch
from envserver_client.errors import ConnectError, DeadlineError, EnvServerError
from envserver_client.system.clock import Deadline
from envserver_client.transport.addresses import parse_address
from envserver_client.transport.keys import ClientKey

log = logging.getLogger("envserver")

_FRESH_SECONDS = 2.0
_LOOKUP_SECONDS = 60.0
_LEAVE_SECONDS = 5.0
_SLICE_SECONDS = 0.1


class RayDirectory:
    patience = 3.0

    def __init__(self, address: str, timeout: float) -> None:
        ray_lookup.require_ray()
        local = address == ray_lookup.LOCAL
        self._address = _learners_cluster() if local else ray_lookup.locate(address)
        self._process: subprocess.Popen[bytes] | None = None
        self._refresher: threading.Thread | None = None
        self._closed = False
        brokers = self._look_up(timeout)
        self._known = [each for each in brokers if each is not None]
        self._looked = time.monotonic()
        if not brokers:
            raise ConnectError(
                f"The Ray cluster at {address!r} has no brokers. Run `envserver cluster up`."
            )
        if not self._known:
            raise ConnectError(
                f"No broker on the Ray cluster at {address!r} is running. "
                "See `envserver cluster status`."
            )
        if waiting := len(brokers) - len(self._known):
            log.warning("Going on without %d of Ray's brokers, which are not running.", waiting)

    def servers(self) -> list[Server]:
        """It never waits for Ray: a stale answer starts a look-up, which a later call gains by."""
        idle = self._refresher is None or not self._refresher.is_alive()
        if idle and time.monotonic() > self._looked + _FRESH_SECONDS:
            self._refresher = threading.Thread(
                target=self._refresh, name="envserver ray", daemon=True
            )
            self._refresher.start()
        return self._known

    def _refresh(self) -> None:
        try:
            found = [each for each in self._look_up(_LOOKUP_SECONDS) if each is not None]
            self._known = found or self._known
        except EnvServerError as error:
            log.info("Going on with the brokers that are known. %s", error)
        self._looked = time.monotonic()

    def _look_up(self, timeout: float) -> list[Server | None]:
        with tempfile.TemporaryFile() as noise:
            report = json.loads(self._run(timeout, noise) or "{}")
            noise.seek(0)
            last_words = noise.read().decode(errors="replace").strip().rpartition("\n")[2]
        if "brokers" not in report:
            raise ConnectError(report.get("error", f"Asking Ray for brokers failed: {last_words}"))
        return [
            Server(parse_address(each["address"]), ClientKey(*each["key"])) if each else None
            for each in report["brokers"]
        ]

    def _run(self, timeout: float, stderr: IO[bytes]) -> bytes:
        self._process = process = launch(
            ray_lookup.__name__, {"address": self._address}, stdout=subprocess.PIPE, stderr=stderr
        )
        assert process.stdout is not None
        lines: list[bytes] = []

        def read(pipe: IO[bytes]) -> None:
            with pipe:
                lines.append(pipe.readline())

        # On a thread, since Windows cannot poll a pipe.
        reader = threading.Thread(target=read, args=(process.stdout,), daemon=True)
        try:
            reader.start()
            deadline = Deadline(0 if self._closed else timeout)
            while reader.is_alive() and deadline.left():
                reader.join(_SLICE_SECONDS)
            if not lines:
                raise DeadlineError(
                    f"The Ray cluster at {self._address!r} did not answer within {timeout:g} s."
                )
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LEAVE_SECONDS)
            return lines[0]
        finally:
            process.kill()
            process.wait()

    def raise_if_crashed(self) -> None:
        """Ray restarts its brokers, and keeps their logs."""

    def close(self) -> None:
        self._closed = True
        if self._process is not None:
            self._process.kill()


def _learners_cluster() -> str:
    """The cluster that this process has joined, if any, and otherwise this machine's."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return ray_lookup.LOCAL
    return str(ray.get_runtime_context().gcs_address)
