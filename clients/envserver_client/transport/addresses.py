"""Addresses as people write them."""

import ipaddress
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from envserver_client.errors import ArgumentError, ArgumentTypeError, ConnectError

DEFAULT_PORT = 5555


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"tcp://[{self.host}]:{self.port}" if self.ipv6 else f"tcp://{self.host}:{self.port}"

    @property
    def ipv6(self) -> bool:
        return ":" in self.host

    def local(self) -> "Address":
        """Where this machine reaches a socket that is bound to this address."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def resolved(self) -> list["Address"]:
        """Each with a numeric host, IPv4 first. ZeroMQ's own look-up fails in silence."""
        try:
            found = socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ConnectError(f"Cannot find the host {self.host!r}: {error}") from None
        found.sort(key=lambda entry: entry[0] != socket.AF_INET)
        return list(dict.fromkeys(Address(str(entry[4][0]), self.port) for entry in found))


def parse_address(text: object) -> Address:
    """Read `tcp://host:port`, `host:port` or `host`."""
    if not isinstance(text, str):
        raise ArgumentTypeError(f"An address is a string such as 'host:5555', not {text!r}.")
    text = text.strip()
    try:
        return Address(str(ipaddress.ip_address(text)), DEFAULT_PORT)
    except ValueError:
        pass
    try:
        url = urlsplit(text if "://" in text else f"tcp://{text}")
        if url.scheme == "tcp" and url.hostname and url.port != 0 and url.path in ("", "/"):
            return Address(url.hostname, url.port or DEFAULT_PORT)
    except ValueError:
        pass
    raise ArgumentError(f"{text!r} is not an address. Write tcp://host:port, host:port or host.")
