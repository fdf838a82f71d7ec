"""Steps and resets that have been sent, and whose results the learner has yet to take."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envserver_client.arguments import pick
from envserver_client.pool.remote import Pool, check_sizes, pack
from envserver_client.pool.results import Results, Step
from envserver_client.protocol import table as t
from envserver_client.protocol.actions import check_actions
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.errors import CallOrderError
from envserver_client.protocol.messages import Message
from envserver_client.protocol.settings import DISABLED
from envserver_client.protocol.table import Ints
from envserver_client.protocol.updates import pack_rows
from envserver_client.shard.client import Request

_STEP = {"op": "step"}
_REPLY = attrgetter("reply")


class Ticket(NamedTuple):
    ids: Ints | None
    requests: list[Request]
    stacks: Bytes | None = None

    def done(self) -> bool:
        return all(map(_REPLY, self.requests))


class Moves:
    def __init__(self, pool: Pool, results: Results) -> None:
        self._pool, self._results = pool, results
        self._all = np.arange(pool.num_envs)
        self._space = pool.facts["action_space"]
        self._autoreset = pool.facts["settings"]["autoreset_mode"] != DISABLED
        self.batch_size = pool.terms.batch_size or pool.num_envs
        self.first_ready = self.batch_size < pool.num_envs
        self.latest: Ints | None = None
        """With `first_ready`, the envs of the latest result."""
        self._tickets: list[Ticket] = []

    def _listed(self, ids: Ints | None) -> Ints:
        return self._all if ids is None else ids

    @property
    def outstanding(self) -> bool:
        return bool(self._tickets)

    def pending(self) -> set[int]:
        return {env for ticket in self._tickets for env in self._listed(ticket.ids).tolist()}

    def send(self, actions: Any, ids: Ints | None) -> None:
        pool = self._pool
        if self._tickets and (busy := self.pending().intersection(self._listed(ids).tolist())):
            raise CallOrderError(f"Env {min(busy)} has a result waiting. Call recv() first.")
        actions = check_actions(self._space, actions, len(self._listed(ids)))
        t.check_can_step(pool.mirror.table, ids, 0, self._autoreset)
        discrete = isinstance(self._space, spaces.Discrete)
        if discrete:
            actions = actions.astype("<i8", copy=False)
        together = ids is None and not self.first_ready
        stacks = pool.mirror.new_stacks(pool.num_envs) if together else None
        requests = []
        for shard, rows, places in pool.split(ids):
            theirs = pick(actions, places)
            parts = pack_rows(rows), theirs.tobytes() if discrete else pack(theirs)
            out = None if stacks is None else stacks[places]
            if self.first_ready and rows is None and len(theirs) == self.batch_size:
                out = pool.mirror.new_stacks(self.batch_size)
            requests.append(Request(shard, Message(_STEP, parts), rows, out))
        if not discrete:
            check_sizes(requests)
        self._issue(Ticket(ids, requests, stacks))

    def resets(
        self, ids: Ints | None, seeds: list[int | None], options: Any, may_continue: bool
    ) -> list[Request]:
        """Requests to reset these envs, whose waiting results are dropped."""
        chosen = [seeds[env] for env in self._listed(ids).tolist()]
        requests = []
        for shard, rows, places in self._pool.split(ids):
            content = {
                "seeds": pick(chosen, places),
                "options": options,
                "may_continue": may_continue,
            }
            parts = pack_rows(rows), pack(content)
            requests.append(Request(shard, Message({"op": "reset"}, parts), rows))
        self.forget(ids)
        return requests

    def send_resets(self, ids: Ints | None, seeds: list[int | None]) -> None:
        self._issue(Ticket(ids, self.resets(ids, seeds, None, may_continue=False)))

    def forget(self, ids: Ints | None) -> None:
        """Wait for what is under way, and drop the results of these envs."""
        self._pool.settle()
        kept = []
        for ticket in self._tickets:
            listed = self._listed(ticket.ids)
            if len(rest := listed[~np.isin(listed, self._listed(ids))]):
                kept.append(ticket if len(rest) == len(listed) else Ticket(rest, ticket.requests))
        self._tickets = kept

    def _issue(self, ticket: Ticket) -> None:
        tickets = [ticket]
        if self.first_ready:  # each shard's results may be taken without the others'
            tickets = [Ticket(self._moved(each), [each], each.out) for each in ticket.requests]
        # No call comes between these two, so no interrupt can.
        self._pool.queue += ticket.requests
        self._tickets += tickets
        self._pool.flush()

    def _moved(self, request: Request) -> Ints:
        envs = self._pool.shards[request.shard]
        return self._all[envs.start : envs.stop][t.select(request.rows)]

    def receive(self) -> Step:
        if not self._tickets:
            raise CallOrderError("No result is waiting. Call send() before recv().")
        if self.first_ready:
            return self._receive_first_ready()
        ticket = self._tickets[0]
        self._pool.wait(ticket.done)
        self._raise_errors(ticket)
        result = self._results.step(ticket.ids, ticket.stacks)
        del self._tickets[0]
        return result

    def _receive_first_ready(self) -> Step:
        sizes = [len(self._listed(ticket.ids)) for ticket in self._tickets]
        wanted = min(self.batch_size, sum(sizes))
        pairs = list(zip(sizes, self._tickets, strict=True))
        self._pool.wait(lambda: sum(size for size, ticket in pairs if ticket.done()) >= wanted)
        taken, left, stacks = [], [], None
        for size, ticket in pairs:
            share = min(size, wanted) if ticket.done() else 0
            wanted -= share
            if not share:
                left.append(ticket)
                continue
            self._raise_errors(ticket)
            taken.append(self._listed(ticket.ids)[:share])
            stacks = ticket.stacks if share == self.batch_size else None
            if share < size:
                left.append(Ticket(self._listed(ticket.ids)[share:], ticket.requests))
        ids = np.concatenate(taken)
        result = self._results.step(ids, stacks)
        self._tickets, self.latest = left, ids
        return result

    def _raise_errors(self, ticket: Ticket) -> None:
        for request in ticket.requests:
            if request.reply and "error" in request.reply.header:
                self._tickets = [other for other in self._tickets if other is not ticket]
                request.reply.checked()
