"""Starting one of envserver's own processes."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

from envserver_client.machine import OPENMP_BINDING, job_cores
from envserver_client.protocol.errors import EnvServerError

NOT_ON_WINDOWS = (
    "envserver's server does not run on Windows. Run it under WSL or on another machine, and "
    "connect to it from here."
)


def launch(
    module: str,
    config: dict[str, Any],
    *,
    pass_fds: Sequence[int] = (),
    stdout: int | None = None,
    stderr: IO[bytes] | None = None,
) -> subprocess.Popen[bytes]:
    """Run `module.main()` in a new interpreter, which imports what this one can.

    Nothing is forked and the caller's script is not run again, so threads and a missing main guard
    do no harm. `config` goes through stdin, since other users can read a command line. The process
    has a session of its own, so a terminal's Ctrl-C does not reach it.
    """
    path = [os.path.abspath(entry) for entry in sys.path]
    free = f"from envserver_client.machine import run_on; run_on({job_cores()!r})"
    program = f"import sys; sys.path[:] = {path!r}; {free}; from {module} import main; main()"
    inherited = {name: value for name, value in os.environ.items() if name not in OPENMP_BINDING}
    process = subprocess.Popen(
        [sys.executable, "-c", program],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        pass_fds=pass_fds,
        start_new_session=True,
        env={"OPENBLAS_NUM_THREADS": "1", **inherited},
    )
    assert process.stdin is not None
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(json.dumps(config).encode())
    return process


def launch_broker(
    config: dict[str, Any], stderr: IO[bytes] | None = None
) -> tuple[subprocess.Popen[bytes], str]:
    """Start a broker, and return it with its address once it listens."""
    if sys.platform == "win32":
        raise EnvServerError(NOT_ON_WINDOWS)
    process = launch("envserver.broker.daemon", config, stdout=subprocess.PIPE, stderr=stderr)
    assert process.stdout is not None
    try:
        with process.stdout:
            report = json.loads(process.stdout.readline() or "{}")
        if "address" not in report:
            status = process.wait()
            raise EnvServerError(report.get("error", f"The broker exited with status {status}."))
    except BaseException:
        process.kill()
        process.wait()
        raise
    return process, report["address"]
