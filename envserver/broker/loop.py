"""The broker's poll loop, which hands out workers. Only relayed steps pass through it."""

import hashlib
import logging
import os
import secrets
import time
from collections.abc import Callable
from typing import Any

from setproctitle import setproctitle

from envserver import native
from envserver.broker.config import Config
from envserver.broker.dashboard import DashboardProcess
from envserver.broker.ports import Ports
from envserver.broker.records import OwnRecord, open_history
from envserver.broker.registry import DAEMON_STOPPED, Caller, PoolRegistry
from envserver.broker.relay import Relay
from envserver.broker.requests import read_pool
from envserver.broker.status import as_seen_by, pool_status
from envserver.broker.supervisor import Supervisor
from envserver.broker.waiting import Waiting
from envserver.logs import follow, refusals
from envserver.monitoring import meter as m
from envserver.monitoring.charts import Charts
from envserver.monitoring.figures import format_speed, printable
from envserver.monitoring.history import MOST_RUNS, History
from envserver.monitoring.saved_run import LOST
from envserver.monitoring.search import Query, search
from envserver.transport.listener import Listener, is_secret
from envserver_client import limits
from envserver_client.errors import (
    AccessError,
    ArgumentError,
    EnvServerError,
    LimitError,
    ProtocolError,
    WorkerError,
    as_remote_error,
)
from envserver_client.options.settings import whole
from envserver_client.protocol import values
from envserver_client.protocol.messages import Message, encode, mismatch
from envserver_client.system.clock import LONGEST_GAP
from envserver_client.transport.addresses import Address
from envserver_client.transport.channel import new_context
from envserver_client.transport.polling import readable
from envserver_client.version import __version__

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_ENDED_AT_ONCE = 20
_LONGEST_REASON = 300
_PRIVATE = "This broker is private to the program that started it."
_OWNER_ONLY = (
    "This daemon admits only the user who started it, on its own machine and at the address that "
    "it printed. Start one of your own with `envserver start`, and use the address that it prints. "
    "For other users, an SSH tunnel or a container, its owner runs `envserver keygen` and starts "
    "it with `--keys FOLDER`, and you pass key=. With `--insecure` it admits anyone."
)


class Broker:
    def __init__(self, config: Config) -> None:
        """Take the ports. `config` must be resolved."""
        self.config = config
        self.operator_token = secrets.token_hex(16)
        self.stopping = False
        self._started = time.monotonic()
        wanted = Address(config.host, config.port)
        self._ports = Ports(wanted, config.max_workers, config.strict_port)
        bound = Address(*self._ports.broker.getsockname()[:2])
        self._secret = config.secret or (secrets.token_hex(16) if config.owner_only else None)
        self._dashboard = None
        if config.dashboard:
            self._dashboard = DashboardProcess(config, bound, self.operator_token, self._secret)
        self._record = OwnRecord(bound, self.operator_token, self._secret, config.keys)
        if not config.secret:
            self._publish_record()
        self._context = new_context()
        self._listener = Listener(self._context, self._ports.broker, config.keyring)
        self.address = self._listener.address
        self.key = config.keyring.own_key() if config.keyring else None
        self._relay = Relay(self._context, self._listener, self.key)
        self._supervisor = Supervisor(config, self._ports, self.operator_token)
        self._history = History() if config.secret else open_history(self._record.id)
        self._registry = PoolRegistry(self._supervisor, config, self._history, self.address.port)
        self._waiting = Waiting()
        self._operations: dict[str, Callable[[Message], dict[str, Any]]] = {
            "hello": self._hello,
            "open": self._open,
            "no_room": self._no_room,
            "renew": self._renew,
            "check": self._check,
            "close": self._close,
            "status": self._status,
            "ended": self._ended,
            "charts": self._charts,
            "evict": self._evict,
            "stop": self._stop,
        }

    def _publish_record(self) -> None:
        try:
            self._record.write()
        except OSError as error:
            if self.config.owner_only:
                raise ArgumentError(
                    f"The daemon cannot write the record by which it admits you ({error}). Name a "
                    "writable folder in XDG_STATE_HOME, or use --keys."
                ) from None
            log.warning("`envserver stop` will not find this daemon; send it SIGTERM (%s)", error)

    def run(self) -> None:
        """Serve until `stopping` is set.

        Call this from the main thread: Linux kills a worker when the thread that started it ends.
        """
        next_tick = time.monotonic()
        while not self.stopping:
            for ready in readable([*self._listener.sockets, *self._relay.peers], _TICK_SECONDS):
                if ready in self._relay.peers:
                    self._relay.return_reply(ready)
                else:
                    self._listener.serve(ready, self._handle)
            if (now := time.monotonic()) >= next_tick:
                # A tick this late means that the broker was suspended, or busy with one request.
                self._tick(now, absence=now - next_tick if now - next_tick > LONGEST_GAP else 0.0)
                next_tick = now + _TICK_SECONDS

    def dashboard_url(self, with_token: bool) -> str | None:
        """The dashboard's URL, if there is one."""
        if self._dashboard is None:
            return None
        return self._dashboard.url if with_token else self._dashboard.url.partition("/?")[0]

    def close(self) -> None:
        if self._dashboard is not None:
            self._dashboard.close()
        for token in list(self._registry.pools):
            self._registry.close(token, time.monotonic(), LOST, DAEMON_STOPPED)
        self._history.close()
        self._record.remove()  # while the port is still ours
        self._relay.keep_only(())
        self._listener.close()
        self._ports.close()
        self._context.term()

    def _tick(self, now: float, absence: float) -> None:
        self._supervisor.reap()
        self._record.keep()
        follow(self.config.log_path)
        self._registry.tick(now, absence)
        if self._dashboard is not None:
            self._dashboard.tick(now)
        self._relay.keep_only(self._registry.shards)
        rate = sum(pool.rate.per_second for pool in self._registry.pools.values())
        setproctitle(f"envserver broker {self.address} {format_speed(rate, None)}")
        if self._registry.room.is_drained or self.config.owner not in (None, os.getppid()):
            self.stopping = True

    def _handle(self, peer: bytes, request: Message, data: bytes) -> bytes | None:
        if "worker" in request.header:
            shard = self._registry.shards.get(request.field("worker", str))
            if shard is None or shard.worker.exit_reason:
                raise WorkerError("This broker does not have the worker that the request names.")
            self._relay.forward(peer, shard.worker, data)
            return None
        release = request.field("version", str, __version__)
        if release != __version__ and request.header.get("op") != "stop":  # a step of the mending
            refusals.warning("Refused a client of release %.40r", release)
            raise ProtocolError(mismatch(release, __version__))
        if self._secret and not is_secret(request.header.get("secret"), self._secret):
            refusals.warning(
                "Refused %.80r, who lacks the owner's secret", request.header.get("user")
            )
            raise AccessError(_PRIVATE if self.config.secret else _OWNER_ONLY)
        op, seq = request.field("op", str), request.field("seq", int)
        if op not in self._operations:
            raise ProtocolError(f"A broker has no operation {op!r}.")
        try:
            return encode({"seq": seq}, [values.pack(self._operations[op](request))])
        except EnvServerError:
            raise
        except Exception as error:  # one request must not end everyone's pools
            log.exception("The operation %r failed", op)
            raise as_remote_error(error, "The broker") from error

    def _hello(self, request: Message) -> dict[str, Any]:
        return {
            **self._description(),
            "room": self._registry.room.left_for(self._client_of(request)),
            "most_room": self._registry.room.most,
            "native": native.AVAILABLE,
            "affordable_workers": self.config.affordable_workers,
        }

    def _description(self) -> dict[str, Any]:
        return {
            "version": __version__,
            "cores": self.config.cores,
            "workers": len(self._registry.shards),
            "threads": self._registry.room.taken,
            "max_workers": self.config.max_workers,
            "lease": self.config.lease,
            "draining": self._registry.room.draining,
            "request_bytes": limits.REQUEST_BYTES,
        }

    def _open(self, request: Message) -> dict[str, Any]:
        content = values.unpack(request.part(0), limits.BROKER_DOCUMENT_BYTES)
        token, caller = request.field("pool", str), self._caller(request)
        try:
            workers = self._registry.open(token, content, time.monotonic(), caller)
        except LimitError as error:
            refusals.warning("%s is refused: %s", read_pool(content, caller.user), error)
            raise
        self._waiting.remove(token)
        listed = [{"port": worker.port, "pid": worker.pid} for worker in workers]
        return {"workers": listed, "lease": self.config.lease}

    def _no_room(self, request: Message) -> dict[str, Any]:
        """A client has seen that its pool does not fit, and either waits or gives up."""
        content = values.unpack(request.part(0), limits.BROKER_DOCUMENT_BYTES)
        token, pool = request.field("pool", str), read_pool(content, self._caller(request).user)
        reason = printable(request.field("reason", str)[:_LONGEST_REASON])
        if request.field("waits", bool):
            self._waiting.note(token, pool, reason, time.monotonic())
        else:
            self._waiting.remove(token)
            refusals.warning("%s is refused: %s", pool, reason)
        return {}

    def _renew(self, request: Message) -> dict[str, Any]:
        token, caller = request.field("pool", str), self._caller(request)
        return {"known": self._registry.renew(token, time.monotonic(), caller)}

    def _check(self, request: Message) -> dict[str, Any]:
        """What has become of a worker that is not answering its client."""
        self._supervisor.reap()
        shard = self._registry.shards.get(request.field("of", str))
        if shard is None:
            self._registry.check_not_evicted(request.field("pool", str, ""))
            return {"fate": "is unknown to its broker, which has restarted or let the lease expire"}
        figures = shard.meter.values
        state = {"listening": bool(figures[m.LISTENING]), "busy": bool(figures[m.BUSY])}
        worker, progress = shard.worker, int(figures[m.PROGRESS])
        ending = {"fate": worker.exit_reason, "exception": worker.crash and list(worker.crash)}
        return {**ending, **state, "progress": progress, **worker.usage()}

    def _close(self, request: Message) -> dict[str, Any]:
        self._supervisor.reap()
        error = request.field("error", str, "") or None
        self._registry.leave(request.field("pool", str), time.monotonic(), error)
        return {}

    def _status(self, request: Message) -> dict[str, Any]:
        self._supervisor.reap()
        now = time.monotonic()
        history = request.field("history", bool, False)
        hosted = self._registry.pools.values()
        pools = self._shown(request, [pool_status(pool, now, history) for pool in hosted])
        return {
            **self._description(),
            "address": str(self.address),
            "pid": os.getpid(),
            "ports": self._ports.numbers,
            "keys": self.key is not None,
            "uptime": now - self._started,
            "steps": self._registry.closed_steps + int(sum(pool.total(m.STEPS) for pool in hosted)),
            "dashboard": self.dashboard_url(with_token=self._is_operator(request)),
            "pools": pools,
            "waiting": self._waiting.status(now),
            "ended": self._shown(request, self._newest_ended(history)),
            "ended_count": self._history.count_ended(),
        }

    def _ended(self, request: Message) -> dict[str, Any]:
        skip = whole(0, 2**31)("skip", request.field("skip", int, 0))
        count = whole(0, MOST_RUNS)("count", request.field("count", int, _ENDED_AT_ONCE))
        query = Query._make(request.field(name, str, "") for name in Query._fields)
        found = search(self._history.summaries(), query, skip, count)
        return {**found, "ended": self._shown(request, found["ended"])}

    def _newest_ended(self, with_history: bool) -> list[dict[str, Any]]:
        runs = self._history.ended(0, _ENDED_AT_ONCE)
        for run in runs if with_history else ():
            run["history"] = self._find_run(run["run"])[1].brief()
        return runs

    def _charts(self, request: Message) -> dict[str, Any]:
        status, charts = self._find_run(request.field("run", str))
        more = (
            {"status": self._shown(request, [status])[0]}
            if request.field("status", bool, False)
            else {}
        )
        return {"name": status["name"], **charts.report(), **more}

    def _find_run(self, run: str) -> tuple[dict[str, Any], Charts]:
        for pool in self._registry.pools.values():
            if pool.run == run:
                return pool_status(pool, time.monotonic(), with_history=False), pool.charts
        if (saved := self._history.find(run)) is None:
            raise ArgumentError(f"There is no run {run!r:.40}.")
        return saved.summary, Charts(0.0, saved.state["charts"])

    def _evict(self, request: Message) -> dict[str, Any]:
        if not self._is_operator(request):
            raise AccessError(
                "Only the user who started a daemon can close its pools, from its machine."
            )
        self._registry.evict(request.field("run", str), time.monotonic())
        return {}

    def _stop(self, request: Message) -> dict[str, Any]:
        if not self._is_operator(request):
            raise AccessError(
                "Only the user who started a daemon can stop it, from its machine. If that is you, "
                f"its record is missing from your home folder: run `kill {os.getpid()}` instead."
            )
        if not request.field("drain", bool, False):
            self.stopping = True
        elif not self._registry.room.draining:
            self._registry.room.draining = True
            log.info("Draining: it takes no new pools, and stops when the last has closed")
        return {}

    def _caller(self, request: Message) -> Caller:
        key = request.field("client", str) if self.key else None
        return Caller(self._client_of(request), request.field("user", str, ""), key)

    def _client_of(self, request: Message) -> str:
        """A digest, which the history may keep. A name never has the digest of a key."""
        name = request.field("client", str, "")
        return name and hashlib.sha256(f"{self.key is not None} {name}".encode()).hexdigest()

    def _shown(self, request: Message, runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
        client, is_operator = self._client_of(request), self._is_operator(request)
        return [as_seen_by(run, client, is_operator) for run in runs]

    def _is_operator(self, request: Message) -> bool:
        return is_secret(request.header.get("token"), self.operator_token)
