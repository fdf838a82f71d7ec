from collections.abc import Callable

from envserver_client.frames import columns, decoder, parts, rings, tape
from envserver_client.transport.handshake import Cipher

class Rings(rings.Rings): ...
class Decoder(decoder.Decoder): ...

copy_results = columns.copy_results
all_within = columns.all_within
join = parts.join
split = parts.split
push_stacks = tape.push_stacks
read_stacks = tape.read_stacks

def xla_handlers(
    dispatch: Callable[[int, int, tuple[int, ...], tuple[int, ...]], bytes | None], /
) -> tuple[object, object]:
    """Capsules of two handlers, for a CPU and for a GPU. Without them, `io_callback` serves.

    Each calls `dispatch` with the call's one attribute, the GPU's stream or 0, and the addresses of
    the arguments and of the results, less any token. Bytes that it returns are an error's text.
    """

class Link:
    """A ZeroMQ connection after its handshake. Without this extension, libzmq takes its place.

    No method but `run` blocks. Each raises OSError once the connection is of no more use.
    """

    def __new__(cls, fd: int, largest: int, unread: bytes, cipher: Cipher | None, /) -> Link:
        """`unread` came after the handshake. A frame past `largest` ends the connection."""

    def send(self, message: bytes, /) -> int:
        """Returns how many frames wait for a `flush`, as the next two do."""

    def send_command(self, command: bytes, /) -> int: ...
    def flush(self) -> int: ...
    def receive(self) -> list[bytes | tuple[int, bytes]]:
        """The frames that have come. A command, or one that more follow, comes with its flags."""

    def hand_over(self, threads_end: int, own_end: int, /) -> None:
        """From now on a thread in `run` reads the socket, and `receive` takes from that thread.

        The arguments are a pair of sockets. `own_end` is readable when there is something to take.
        """

    def run(self) -> None: ...
    def delegate(self, message: bytes, mark: bytes, target: decoder.Target, /) -> int:
        """The thread is to `send` it, and to apply the reply with this mark to the target."""

    def close(self) -> None:
        """Wait until the thread has left `run`. The sockets stay open."""

class Poller:
    """Waking a core that has gone to sleep costs as much as a step of an env.

    So if its last wait was short, a poller that may spin keeps asking for a moment before it
    sleeps. Meanwhile it yields its core to anyone who wants it.
    """

    def __new__(cls, may_spin: bool, /) -> Poller: ...
    def poll(self, watched: list[tuple[int, int]], seconds: float, /) -> list[int]:
        """Wait until any of the descriptors is ready, and return those that are."""
