"""Real daemons and commands for tests."""

import socket
import subprocess
import sys
import time

import psutil

from envserver.broker.operator import connect_as_operator


def command(*arguments):
    return [sys.executable, "-m", "envserver", *map(str, arguments)]


def run(*arguments, timeout=120, **options):
    """Run `envserver ...` to its end."""
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=timeout, **options
    )


def wait_until(condition, seconds=20):
    """The first true value of `condition()`. The limit is only there to end a failing test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Daemon:
    """`envserver serve` as a child process. By default it takes any free ports."""

    def __init__(self, *flags, stderr=None):
        flags = flags if "--port" in flags else ("--port", 0, *flags)
        self.process = subprocess.Popen(
            command("serve", *flags), stdout=subprocess.PIPE, stderr=stderr, text=True
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("tcp://"), f"it exited with {self.process.wait()}"
        self.port = int(self.address.rpartition(":")[2])

    def ask(self, op, **fields):
        with connect_as_operator(self.address) as operator:
            return operator.ask(op, **fields)

    def status(self):
        return self.ask("status")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.kill()
            self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
