"""Finding a daemon, and connecting to it as its operator: the user who started it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from envserver.transport.keyring import Keyring
from envserver_client.brokers.calls import BrokerClient, Server
from envserver_client.brokers.records import DaemonRecord, running_daemons
from envserver_client.errors import ArgumentError
from envserver_client.transport.addresses import DEFAULT_PORT, Address, parse_address
from envserver_client.transport.channel import new_context
from envserver_client.transport.keys import find_client_key

_ANSWER_SECONDS = 5.0


@dataclass
class Operator:
    client: BrokerClient
    record: DaemonRecord | None
    """None for a daemon of another user or machine, where we have only a client's rights."""

    def ask(self, op: str, **fields: Any) -> dict[str, Any]:
        if self.record is None or not self.record.alive:  # it may have been restarted
            self.record = record_at(self.client.server.address, running_daemons())
        token = self.record.token if self.record else ""
        answer: dict[str, Any] = self.client.ask(op, _ANSWER_SECONDS, token=token, **fields)
        return answer


@contextmanager
def connect_as_operator(address: str | None, key: Path | None = None) -> Iterator[Operator]:
    """The default address is ENVSERVER_ADDRESS, this user's only daemon, or the default port."""
    server, record = find_daemon(address, key)
    with new_context() as context:
        client = BrokerClient(context, server)
        try:
            yield Operator(client, record)
        finally:
            client.close()


def find_daemon(address: str | None, key: Path | None) -> tuple[Server, DaemonRecord | None]:
    records = running_daemons()
    address = address or os.environ.get("ENVSERVER_ADDRESS")
    if not address and len(records) > 1:
        listed = ", ".join(record.address for record in records)
        raise ArgumentError(f"Several daemons are running. Name one of {listed}.")
    wanted = parse_address(
        address or (records[0].address if records else f"127.0.0.1:{DEFAULT_PORT}")
    )
    record = record_at(wanted, records)
    if record is None or key is not None:
        return Server(wanted, find_client_key(key)), record
    return Server(wanted, Keyring(Path(record.keys)).own_key() if record.keys else None), record


def record_at(address: Address, records: list[DaemonRecord]) -> DaemonRecord | None:
    local = [each.local() for each in address.resolved()]
    return next((record for each in local for record in records if _is_at(record, each)), None)


def _is_at(record: DaemonRecord, address: Address) -> bool:
    own = parse_address(record.address)
    return own == address or (record.everywhere and own.port == address.port and _is_ours(address))


def _is_ours(address: Address) -> bool:
    interfaces = psutil.net_if_addrs().values()
    return any(entry.address == address.host for entries in interfaces for entry in entries)


def find_pool(pools: list[dict[str, Any]], name: str) -> dict[str, Any]:
    found = [pool for pool in pools if str(pool["id"]) == name]
    found = found or [pool for pool in pools if pool["name"] == name]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(
        f"{each['id']} ({each['name'] or each['env_id']})" for each in found or pools
    )
    if found:
        raise ArgumentError(f"Several pools are named {name!r}. Give the number of one: {listed}.")
    raise ArgumentError(f"There is no pool {name!r}. The daemon has {listed or 'none'}.")
