from envserver_client.frames import decoder, parts, rings

class Rings(rings.Rings): ...
class Decoder(decoder.Decoder): ...

join = parts.join
split = parts.split

Cipher = tuple[int, int, bytes, bool, int, int]
"""The addresses of the functions that seal and open a box, the session's key, whether this end is
the server, and the latest nonces of this end and of the other."""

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
    def expect(self, mark: bytes, target: decoder.Target, /) -> None:
        """Have the thread prepare the target, and apply the reply that has this mark to it."""

    def close(self) -> None:
        """Wait until the thread has left `run`. The sockets stay open."""
