"""A broker's ports. Each listens from the moment it is chosen, so no other process can take it."""

import errno
import socket
from collections import deque

from envserver_client.errors import ArgumentError, LimitError
from envserver_client.transport.addresses import Address

_LAST_PORT = 65_535
_BACKLOG = 512


class Ports:
    def __init__(self, wanted: Address, workers: int, strict: bool) -> None:
        """Take the first free run of `1 + workers` ports. Port 0 lets the system pick each one."""
        self._host = wanted.host
        self._any = wanted.port == 0
        block = [self._listen(0)] if self._any else self._block(wanted.port, 1 + workers, strict)
        self.numbers: list[int] = [each.getsockname()[1] for each in block]
        self.broker, self._free = block[0], deque(block[1:])

    def _block(self, first: int, size: int, strict: bool) -> list[socket.socket]:
        block: list[socket.socket] = []
        start = first
        while start + size - 1 <= _LAST_PORT:
            port = start + len(block)
            try:
                block.append(self._listen(port))
            except BlockingIOError:
                while block:
                    block.pop().close()
                if strict:
                    raise LimitError(
                        f"Port {port} is in use, and --strict-port needs {first} to "
                        f"{first + size - 1}."
                    ) from None
                start = port + 1
            if len(block) == size:
                return block
        raise LimitError(f"There is no run of {size} free ports from {first} up.")

    def _listen(self, port: int) -> socket.socket:
        """Raises BlockingIOError if the port is taken."""
        address = Address(self._host, port)
        family = socket.AF_INET6 if address.ipv6 else socket.AF_INET
        try:
            bound = socket.create_server(
                address, family=family, backlog=_BACKLOG, dualstack_ipv6=self._host == "::"
            )
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno == errno.EADDRINUSE and port:
                raise BlockingIOError from None
            raise ArgumentError(f"Cannot listen on {address}: {error}") from None
        bound.setblocking(False)
        return bound

    def acquire(self) -> socket.socket:
        if self._any and not self._free:
            self._free.append(self._listen(0))
            self.numbers.append(self._free[0].getsockname()[1])
        return self._free.popleft()

    def release(self, bound: socket.socket) -> None:
        self._free.append(bound)

    def close(self) -> None:
        for each in (self.broker, *self._free):
            each.close()
