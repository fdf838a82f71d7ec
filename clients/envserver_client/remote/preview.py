"""A snapshot of a remote pool, from within another call that stands still.

That call may be half way through any send or read, so its sockets cannot be used. And it may have
sent a step to some workers and not yet to others. So over new connections, each worker is shown its
unanswered requests, and asked what the envs' states will be after them.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from envserver_client.brokers.placement import Placement
from envserver_client.errors import WorkerError
from envserver_client.pool.base import ClientOptions, Stats
from envserver_client.pool.layout import Piece
from envserver_client.protocol.messages import Message, encode
from envserver_client.protocol.updates import pack_rows
from envserver_client.remote.dispatcher import Dispatcher
from envserver_client.remote.exchange import Request
from envserver_client.system.clock import Deadline
from envserver_client.transport.channel import new_context

_FIRST_SEQ = 2**62
"""A broker that relays may hand either connection the other's reply, so their numbers differ."""
_ADVICE = (
    "A snapshot that interrupts another call cannot wait for a recovery. Have the signal's handler "
    "set a flag, and save between two steps."
)


def preview(
    busy: Dispatcher, placement: Placement, options: ClientOptions, pieces: Sequence[Piece]
) -> list[Message]:
    """For each piece, a reply that holds its states."""
    if not (requests := [_request(busy, piece) for piece in pieces]):
        return []
    relayed = any(exchange.connection.relayed for exchange in busy.exchanges)
    options = replace(options, recover=False, relay=relayed or options.relay)
    with (
        new_context() as context,
        placement.copied() as own,
        closing(Dispatcher(context, own, options, Stats(), _ignore)) as dispatcher,
    ):
        for exchange in dispatcher.exchanges:
            exchange.connection.seq = _FIRST_SEQ
        try:
            dispatcher.submit(requests)
            deadline = Deadline(options.timeout)
            dispatcher.wait(dispatcher.idle, lambda: deadline, "Nothing was saved.")
        except WorkerError as error:
            raise WorkerError(f"{error} {_ADVICE}") from None
    return [request.reply.checked() for request in requests if request.reply]


def _request(busy: Dispatcher, piece: Piece) -> Request:
    exchange = busy.exchanges[piece.shard]
    if not exchange.is_up_to_date:
        raise WorkerError(f"The {exchange.connection.assignment} is being replaced. {_ADVICE}")
    coming = [encode(*each.message) for each in busy.unanswered() if each.shard == piece.shard]
    header = {"op": "preview", "first_seq": exchange.connection.seq if exchange.flight else 0}
    return Request(piece.shard, Message(header, [pack_rows(piece.rows), *coming]))


def _ignore(*_: object) -> None:
    """A preview's replies change nothing in the client."""
