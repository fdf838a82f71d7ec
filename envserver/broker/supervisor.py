"""Worker processes: starting, watching and ending them."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

import psutil

from envserver.broker.config import Config
from envserver.broker.ports import Ports
from envserver.broker.requests import Share
from envserver.monitoring import meter as m
from envserver.monitoring.meter import Meter
from envserver_client.brokers.processes import Child, Crash, launch
from envserver_client.errors import WorkerError

log = logging.getLogger(__name__)

_KILL_SECONDS = 1.0


class WorkerProcess:
    def __init__(self, worker_id: str, process: Child, bound: socket.socket):
        self.id, self.process, self.socket = worker_id, process, bound
        self.pid = process.pid
        self.port: int = bound.getsockname()[1]
        self.exit_reason: str | None = None
        """How it ended, once it has."""
        self.crash: Crash | None = None
        self._process_info = psutil.Process(self.pid)

    def usage(self) -> dict[str, Any]:
        """Its CPU seconds, resident bytes, and whether it is runnable or suspended."""
        usage = {"cpu_seconds": 0.0, "memory": 0, "runnable": False, "suspended": False}
        if self.exit_reason is None:
            with suppress(psutil.Error), self._process_info.oneshot():
                state = self._process_info.status()
                usage["cpu_seconds"] = sum(self._process_info.cpu_times()[:2])
                usage["memory"] = self._process_info.memory_info().rss
                # Elsewhere a sleeping process is "running" too, so only its CPU time tells.
                usage["runnable"] = state == psutil.STATUS_RUNNING and sys.platform == "linux"
                usage["suspended"] = state == psutil.STATUS_STOPPED
        return usage


class Supervisor:
    def __init__(self, config: Config, ports: Ports, operator_token: str) -> None:
        self._config, self._ports, self._operator_token = config, ports, operator_token
        self._live: list[WorkerProcess] = []

    @property
    def count(self) -> int:
        return len(self._live)

    def spawn(
        self, worker_id: str, label: str, meter: Meter, share: Share, core: int | None
    ) -> WorkerProcess:
        config, bound = self._config, self._ports.acquire()
        meter.values[m.LISTENING] = meter.values[m.BUSY] = 0
        settings = {
            "id": worker_id,
            "label": label,
            "core": core,
            "parent": os.getpid(),
            "operator_token": self._operator_token,
            "socket_fd": bound.fileno(),
            "meter_fd": meter.fd,
            "keys": config.keys,
            "log_path": config.log_path,
            "pickles": config.allow_pickle,
            "private": bool(config.secret),
            "pool_bytes": config.max_pool_memory << 20,
            "workers_bytes": share.workers_bytes,
            "threads": share.threads,
            "hosted_envs": share.envs,
        }
        try:
            # What an env prints goes to the log, because the broker's stdout is for results.
            fds = bound.fileno(), *meter.fds
            process = launch(config.worker_module, settings, pass_fds=fds, stdout=2)
        except OSError as error:
            self._ports.release(bound)
            raise WorkerError(f"The server cannot start a worker: {error}") from None
        self._live.append(worker := WorkerProcess(worker_id, process, bound))
        return worker

    def reap(self) -> None:
        """Record why workers have exited, and free their ports."""
        for worker in [each for each in self._live if each.process.poll() is not None]:
            if worker.exit_reason is None:
                worker.crash = worker.process.take_crash()
                worker.exit_reason = _describe_exit(worker.process.returncode, worker.crash)
                log.warning("The worker %d %s", worker.pid, worker.exit_reason)
                _kill_group(worker)
            self._live.remove(worker)
            self._ports.release(worker.socket)

    def kill(self, workers: list[WorkerProcess]) -> None:
        """End workers, and whatever processes their envs have started."""
        running = [worker for worker in workers if worker.exit_reason is None]
        for worker in running:
            worker.exit_reason = "was ended by its broker"
            _kill_group(worker)
        deadline = time.monotonic() + _KILL_SECONDS
        for worker in running:
            with suppress(subprocess.TimeoutExpired):  # it keeps its port until it has gone
                worker.process.wait(max(0.0, deadline - time.monotonic()))
        self.reap()


def _kill_group(worker: WorkerProcess) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(worker.pid, signal.SIGKILL)


def _describe_exit(status: int, crash: Crash | None) -> str:
    if crash:
        return f"has died. {crash.text.splitlines()[0]}"
    if status >= 0:
        return f"exited with status {status}; the server's log may say why"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"was killed by signal {-status}"
