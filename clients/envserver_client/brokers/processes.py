"""Starting one of envserver's own processes."""

import json
import os
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, NamedTuple

from envserver_client.errors import (
    CrashError,
    EnvServerError,
    builtin_of,
    describe,
    passed_on,
)
from envserver_client.system.machine import OPENMP_BINDING, job_cores, run_on

_CRASH_BYTES = 8192  # it fits in a pipe, so the dying process never waits for a reader


class Crash(NamedTuple):
    """The exception that a process died of."""

    builtin: str
    text: str

    def error(self, who: str) -> EnvServerError:
        return passed_on(CrashError, self.builtin, f"{who} has died. {self.text}")


class Child(subprocess.Popen[bytes]):
    crash_pipe: int | None = None

    def take_crash(self) -> Crash | None:
        """The exception that this process has died of, if any. It is given only once."""
        if self.crash_pipe is not None:
            with suppress(BlockingIOError):
                if report := os.read(self.crash_pipe, _CRASH_BYTES):
                    return Crash(*report.decode(errors="replace").split(" ", 1))
        return None


def run_main(module: str, cores: set[int], crash_pipe: int | None) -> None:
    """The first thing that a launched process does."""
    run_on(cores)
    if crash_pipe is not None:
        os.set_inheritable(crash_pipe, False)
    try:
        import_module(module).main()
    except Exception as error:
        report = f"{builtin_of(error)} {describe(error, 'It')}".encode(errors="replace")
        if crash_pipe is not None:
            with suppress(OSError):
                os.write(crash_pipe, report[:_CRASH_BYTES])
        raise


def launch(
    module: str,
    config: dict[str, Any],
    *,
    pass_fds: Sequence[int] = (),
    stdout: int | None = None,
    stderr: IO[bytes] | None = None,
) -> Child:
    """Run `module.main()` in a new interpreter, which imports what this one can.

    Nothing is forked and the caller's script is not run again, so threads and a missing main guard
    do no harm. `config` goes through stdin, since other users can read a command line. The process
    has a session of its own, so a terminal's Ctrl-C does not reach it.
    """
    path = [os.path.abspath(entry) for entry in sys.path]
    inherited = {name: value for name, value in os.environ.items() if name not in OPENMP_BINDING}
    pipe = () if sys.platform == "win32" else os.pipe()
    arguments = module, job_cores(), pipe[1] if pipe else None
    program = f"import sys; sys.path[:] = {path!r}; import {__name__} as m; m.run_main{arguments!r}"
    try:
        process = Child(
            [sys.executable, "-u", "-c", program],  # or a kill would lose what C code has printed
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            pass_fds=(*pass_fds, *pipe[1:]),
            start_new_session=True,
            env={"OPENBLAS_NUM_THREADS": "1", **inherited},
        )
    except BaseException:
        for end in pipe:
            os.close(end)
        raise
    if pipe:
        os.close(pipe[1])
        os.set_blocking(pipe[0], False)
        process.crash_pipe = pipe[0]
        weakref.finalize(process, os.close, pipe[0])
    assert process.stdin is not None
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(json.dumps(config).encode())
    return process
