"""A real Ray cluster, with a network namespace for each node.

Ray looks for outside addresses and for cloud metadata. From these hosts there is no route out.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.namespaces import Network
from tests.daemons import run

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    # Notice a lost node in seconds, and start no Python workers that nobody asked for.
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "5000",
    "RAY_health_check_failure_threshold": "3",
    "RAY_enable_worker_prestart": "0",
}


class RayCluster(Network):
    def __init__(self, patch):
        """`patch` is a MonkeyPatch, for the variables that every process is to inherit."""
        super().__init__()
        # Short, since it holds Ray's Unix sockets.
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        for name, value in {**_SETTINGS, "RAY_TMPDIR": str(self._folder)}.items():
            patch.setenv(name, value)

    def add_head(self):
        self.head = self._start("--head", "--num-cpus=0", "--include-dashboard=false")
        self.address = f"ray://{self.head.ip}:10001"

    def add_node(self, cpus=1):
        return self._start(f"--address={self.head.ip}:6379", f"--num-cpus={cpus}")

    def _start(self, *flags):
        host = self.add_host()
        flags += f"--node-ip-address={host.ip}", "--num-gpus=0", "--object-store-memory=80000000"
        with host.entered(), tempfile.TemporaryFile("w+") as log:
            status = subprocess.call(
                [Path(sys.executable).with_name("ray"), "start", "--disable-usage-stats", *flags],
                env={**os.environ, "XDG_STATE_HOME": str(self._folder / host.ip)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            log.seek(0)
            assert status == 0, log.read()
        return host

    def command(self, *arguments):
        """Run `envserver cluster ...` on the head."""
        with self.head.entered():
            return run("cluster", *arguments)

    def files(self, node):
        """What envserver keeps on a node's disk, besides the history of runs."""
        files = (self._folder / node.ip).glob("envserver/*")
        return [file for file in files if file.suffix != ".sqlite3"]


def processes(node, title):
    """The pids on a node whose command line starts so."""
    found = []
    for pid in node.pids():
        try:
            if " ".join(psutil.Process(pid).cmdline()).startswith(title):
                found.append(pid)
        except psutil.NoSuchProcess:
            continue
    return found
