"""The worker process: one socket loop around one session."""

import io
import json
import socket
import sys
import time
from dataclasses import fields
from pathlib import Path
from typing import Any

from setproctitle import setproctitle

from envserver.logs import log_to_stderr
from envserver.monitoring import meter as m
from envserver.monitoring.figures import format_speed
from envserver.monitoring.meter import Meter
from envserver.monitoring.screen_reader import ScreenReader
from envserver.system import exit_with_parent, keep_freed_memory
from envserver.transport.direct import DirectListener
from envserver.transport.keyring import Keyring
from envserver.transport.listener import Listener, is_secret
from envserver.worker.session import Session
from envserver.worker.shards import WorkerLimits
from envserver_client.errors import AccessError, WorkerError
from envserver_client.protocol.messages import Message
from envserver_client.system.machine import run_as_batch_job
from envserver_client.transport import zmtp
from envserver_client.transport.channel import new_context

_TITLE_SECONDS = 1


class Worker:
    def __init__(self, config: dict[str, Any]) -> None:
        self._id: str = config["id"]
        self._operator_token: str = config["operator_token"]
        self._label: str = config["label"]
        self._meter = Meter(config["meter_fd"])
        allowed = WorkerLimits(**{each.name: config[each.name] for each in fields(WorkerLimits)})
        self._session = Session(allowed, self._meter)
        self._screen_reader = ScreenReader(lambda: self._meter.values[m.STEPS])
        bound = socket.socket(fileno=config["socket_fd"])
        self._listener: Listener | DirectListener
        keyring = Keyring(Path(config["keys"])) if config["keys"] else None
        if zmtp.AVAILABLE:
            self._listener = DirectListener(bound, keyring)
        else:
            self._listener = Listener(new_context(), bound, keyring)

    def run(self) -> None:
        # Any thread of ZeroMQ has started by now, so it does not inherit the lower priority.
        run_as_batch_job()
        figures = self._meter.values
        figures[m.LISTENING] = 1
        next_title = 0.0
        while True:
            if (now := time.monotonic()) >= next_title:
                next_title = now + _TITLE_SECONDS
                left = figures[m.SECONDS_LEFT] or None
                setproctitle(
                    f"envserver worker {self._label} {format_speed(figures[m.RATE], left)}"
                )
            for ready in self._listener.wait(_TITLE_SECONDS):
                figures[m.BUSY] = 1
                self._listener.serve(ready, self._handle)
                figures[m.BUSY] = 0
            if self._screen_reader.buffers:
                self._screen_reader.capture(self._session.shard)

    def _handle(self, peer: bytes, request: Message, data: bytes) -> bytes | None:
        if is_secret(request.header.get("worker"), self._id):
            return self._session.answer(request)
        if request.header.get("op") != "peek":
            raise WorkerError("This port does not serve the worker that the request names.")
        if not is_secret(request.header.get("token"), self._operator_token):
            raise AccessError("Only the user who started a daemon can watch its pools.")
        return self._screen_reader.answer(self._session.shard, request)


def main() -> None:
    config = json.load(sys.stdin)
    exit_with_parent(config["parent"])
    keep_freed_memory()
    log_to_stderr("worker", path=config["log_path"])
    if isinstance(sys.stdout, io.TextIOWrapper):  # whole lines, since workers share the log
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    Worker(config).run()
