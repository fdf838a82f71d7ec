"""Several hosts on one machine: Linux network namespaces on a bridge, with no route out.

It needs root and iproute2; nftables for a firewall; and vde-switch and vde-wirefilter for delay,
since not every kernel has netem.
"""

import ctypes
import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_CLONE_NEWNET = 0x40000000
_SUBNET = "10.77.0"
# Two Ethernet frames. A deeper bucket would let a whole reply through faster than a real link.
_BURST_BYTES = 2 * 1514
_READY_SECONDS = 10.0


def _run(command: str, stdin: str = "") -> str:
    done = subprocess.run(command.split(), input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`{command}` failed: {done.stderr.strip()}")
    return done.stdout


def _move_thread(namespace_fd: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace_fd, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


@dataclass(frozen=True)
class Host:
    namespace: str
    ip: str

    def run(self, command: str, stdin: str = "") -> str:
        return _run(f"ip netns exec {self.namespace} {command}", stdin)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets, threads and processes that this thread makes in the block are on this host."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as away:
            _move_thread(away.fileno())
            try:
                yield
            finally:
                _move_thread(home.fileno())

    def pids(self) -> list[int]:
        """The processes that were started on this host."""
        listed = map(int, _run(f"ip netns pids {self.namespace}").split())
        return [pid for pid in listed if pid != os.getpid()]

    def allow_only(self, port: int, others: Literal["reject", "drop"]) -> None:
        """Put up a firewall that lets other hosts connect to one port."""
        verdict = "reject with tcp reset" if others == "reject" else others
        rules = (
            "flush ruleset\ntable inet firewall { chain input {\n"
            "type filter hook input priority 0\n"
            f"iifname eth0 tcp dport != {port} {verdict}\n"
            "}\n}\n"
        )
        self.run("nft -f -", rules)

    def crash(self) -> None:
        """As when the power fails: no peer is told, and nothing answers at the address."""
        self.run("ip link set eth0 down")
        self.kill_processes()

    def kill_processes(self) -> None:
        deadline = time.monotonic() + _READY_SECONDS
        while (pids := self.pids()) and time.monotonic() < deadline:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)


class Network(ExitStack):
    """A switch to add hosts to. Leaving it ends their processes and deletes them."""

    def __init__(self) -> None:
        super().__init__()
        self._name = f"envserver-{secrets.token_hex(3)}"
        self._hosts = 0
        self._switch = self._namespace("switch", "")
        self._bridge("lan")

    def add_host(self, megabits: int | None = None, delay_ms: int = 0) -> Host:
        """Its link carries `megabits` a second each way, and adds `delay_ms` each way."""
        self._hosts = number = self._hosts + 1
        host, port = self._namespace(str(number), f"{_SUBNET}.{number}"), f"port{number}"
        self._switch.run(f"ip link add {port} type veth peer name eth0 netns {host.namespace}")
        self._plug(port, self._delay_line(number, delay_ms) if delay_ms else "lan")
        host.run(f"ip address add {host.ip}/24 dev eth0")
        host.run("ip link set eth0 up")
        if megabits:
            bucket = f"root tbf rate {megabits}mbit burst {_BURST_BYTES} latency 500ms"
            host.run(f"tc qdisc add dev eth0 {bucket}")
            self._switch.run(f"tc qdisc add dev {port} {bucket}")
        return host

    def _namespace(self, suffix: str, ip: str) -> Host:
        host = Host(f"{self._name}-{suffix}", ip)
        _run(f"ip netns add {host.namespace}")
        self.callback(_run, f"ip netns delete {host.namespace}")
        self.callback(host.kill_processes)
        host.run("ip link set lo up")
        return host

    def _bridge(self, name: str) -> None:
        self._switch.run(f"ip link add {name} up type bridge")

    def _plug(self, device: str, bridge: str) -> None:
        self._switch.run(f"ip link set {device} master {bridge} up")

    def _delay_line(self, number: int, delay_ms: int) -> str:
        """A bridge whose frames reach the others through wirefilter."""
        bridge, near, far = f"slow{number}", f"near{number}", f"far{number}"
        self._bridge(bridge)
        for tap, side in (near, bridge), (far, "lan"):
            self._switch.run(f"ip tuntap add {tap} mode tap")
            self._plug(tap, side)
        hub = Path(self.enter_context(tempfile.TemporaryDirectory())) / "hub"
        self._start(f"vde_switch --hub --tap {near} --sock {hub}")
        deadline = time.monotonic() + _READY_SECONDS
        while not (hub / "ctl").exists():
            if time.monotonic() > deadline:
                raise RuntimeError("vde_switch did not start.")
            time.sleep(0.02)
        self._start(f"wirefilter -v {hub}:tap://{far} -d {delay_ms}")
        return bridge

    def _start(self, command: str) -> None:
        """These programs end with their input, so it is a pipe that stays open."""
        with self._switch.entered():
            process = subprocess.Popen(
                command.split(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
            )
        self.enter_context(process)
        self.callback(process.kill)
