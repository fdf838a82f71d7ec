"""The short path of a remote pool: a healthy step of every Atari env, without keys.

It makes the same requests as the usual path, and the dispatcher knows of them from the start. So
at the first thing out of the ordinary it simply returns, and the usual path finishes the step.
"""

from typing import Any

from numpy.typing import NDArray

from envserver_client import table as t
from envserver_client.errors import EnvServerError
from envserver_client.pool.base import Job
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.messages import Message
from envserver_client.remote.connection import STEP
from envserver_client.remote.dispatcher import Dispatcher
from envserver_client.remote.exchange import Request
from envserver_client.table import Ints
from envserver_client.transport.direct import DirectChannel

_PATIENCE = 0.05
"""The seconds of silence after which a step is left to the usual path."""


class DirectSteps:
    """The `DirectStepper` of a remote pool."""

    def __init__(
        self, dispatcher: Dispatcher, cache: ObservationCache, actions: int, autoreset: bool
    ) -> None:
        self._dispatcher, self._cache = dispatcher, cache
        self._shape, self._actions = (cache.num_envs,), frozenset(range(actions))
        self._phases = cache.table[t.PHASE]
        self._may_step = frozenset({t.RUNNING, t.ENDED} if autoreset else {t.RUNNING})
        self._spans = [slice(shard.envs.start, shard.envs.stop) for shard in cache.shards]
        self._requests: list[Request] = []

    def count(self) -> int:
        return self._dispatcher.submissions

    def jobs(self) -> list[Job]:
        return [*self._requests]

    def step(self, actions: Ints, out: NDArray[Any]) -> bool:
        dispatcher = self._dispatcher
        if not (
            actions.shape == self._shape
            and self._actions.issuperset(actions.tolist())
            and dispatcher.is_quiet()
            and self._may_step.issuperset(self._phases.tolist())
        ):
            return False
        self._requests = requests = [
            Request(shard, Message(STEP, (b"", actions[span].tobytes())), None, out[span])
            for shard, span in enumerate(self._spans)
        ]
        dispatcher.begin_all(requests)
        for shard, request in zip(self._cache.shards, requests, strict=True):
            shard.prepare(None, request.out, None)
            request.prepared = True
        return self._take_replies()

    def _take_replies(self) -> bool:
        dispatcher, plain = self._dispatcher, True
        watched, awaited = {}, {}
        for shard, exchange in enumerate(dispatcher.exchanges):
            channel = exchange.connection.channel
            if type(channel) is not DirectChannel or not (each := channel.watched_for_reply()):
                return False
            watched[each[0]], awaited[each[0]] = each, (shard, exchange, channel)
        while plain and watched:
            if not (ready := dispatcher.poller.poll([*watched.values()], _PATIENCE)):
                return False
            for handle in ready:
                shard, exchange, channel = awaited[handle]
                for data in channel.receive(ready):
                    try:
                        taken = exchange.take_plain_step(data, self._use)
                    except EnvServerError as error:
                        raise dispatcher.give_up_on(shard, error) from error
                    if not taken:
                        plain = False
                        dispatcher.take_message(shard, data)
                if exchange.request is None:
                    del watched[handle]
                elif channel.watched_for_reply() is None:
                    plain = False
        return plain

    def _use(self, request: Request, table: bytes, delta: bytes) -> None:
        self._cache.shards[request.shard].apply_plain_step(table, delta, request.out)
