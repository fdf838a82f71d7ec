"""The recovery state machine by itself, with the time given and no process or socket."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envserver_client.remote import recovery
from envserver_client.remote.recovery import Action, LinkStatus, Policy, Recovery, State

POLICY = Policy(timeout=60, recover=True, relay=None, is_atari=True)
UP = LinkStatus(connected=True, refused=False, proven=True, relayed=False)
DOWN = UP._replace(connected=False)
IDLE = {
    "fate": None,
    "listening": True,
    "busy": False,
    "suspended": False,
    "runnable": False,
    "cpu_seconds": 0.0,
    "progress": 0,
}
ASLEEP = {**IDLE, "busy": True}
SUSPENDED = {**IDLE, "suspended": True}
DEAD = {"fate": "was killed"}


def machine(latency=0.0, **policy):
    return Recovery(replace(POLICY, **policy), 0.0, latency)


def actions(subject, report, times, link=UP):
    return [subject.on_report(report, link, now).action for now in times]


def test_a_reply_that_is_just_on_its_way_after_a_long_wait_is_no_cut():
    subject, late = machine(), 10 * recovery.UNANSWERED_SECONDS
    assert Action.RECONNECT not in actions(subject, IDLE, [late, late + 1, late + 2.9])
    assert actions(subject, IDLE, [late + 3]) == [Action.RECONNECT]


def test_resends_grow_rarer_and_a_slow_worker_is_allowed_longer():
    times = [tick / 10 for tick in range(1, 30)]
    taken = actions(machine(), IDLE, times)
    resent = [now for now, action in zip(times, taken, strict=True) if action is Action.RESEND]
    assert resent == [0.2, 0.4, 0.8, 1.6]
    assert actions(machine(latency=1.0), IDLE, [1.9, 2.0]) == [Action.WAIT, Action.RESEND]


@pytest.mark.parametrize(
    ("report", "snapshots", "patience", "state"),
    [
        (SUSPENDED, True, 0.5, State.SUSPENDED),
        (SUSPENDED, False, 30, State.SUSPENDED),
        (ASLEEP, True, 3, State.STALLED),
    ],
)
def test_a_stopped_worker_is_replaced_after_a_while(report, snapshots, patience, state):
    subject = machine(is_atari=snapshots)
    assert actions(subject, report, [1, 0.99 + patience]) == [Action.WAIT] * 2
    assert subject.state is state
    assert actions(subject, report, [1 + patience]) == [Action.REPLACE]


def test_envs_that_are_not_atari_may_sleep():
    assert actions(machine(is_atari=False), ASLEEP, [1, 1000]) == [Action.WAIT] * 2


@given(st.lists(st.floats(0.01, 100), min_size=1))
def test_a_worker_that_uses_the_cpu_is_left_alone(pauses):
    subject, now = machine(), 0.0
    for pause in pauses:
        now += pause
        assert actions(subject, {**ASLEEP, "cpu_seconds": now}, [now]) == [Action.WAIT]


def test_another_state_in_between_starts_the_count_again():
    subject = machine()
    actions(subject, SUSPENDED, [1.0])
    actions(subject, {**ASLEEP, "runnable": True}, [1.2])
    assert actions(subject, SUSPENDED, [1.4, 1.8, 2.0]) == [Action.WAIT] * 2 + [Action.REPLACE]


@pytest.mark.parametrize(
    ("relay", "proven", "action"),
    [(None, False, Action.RELAY), (False, False, Action.GIVE_UP), (False, True, Action.RESEND)],
)
def test_a_port_that_cannot_be_reached(relay, proven, action):
    link = DOWN._replace(proven=proven)
    assert actions(machine(relay=relay), IDLE, [0.1, 2.2], link) == [Action.WAIT, action]


def test_only_an_answered_request_earns_new_attempts():
    subject = machine()
    for _ in range(2):
        subject.on_reply(0, final=True)
        for now in range(recovery.ATTEMPTS):
            # A Ctrl-C may come before the decision is carried out, and it is then made again.
            assert actions(subject, DEAD, [now, now]) == [Action.REPLACE] * 2
            subject.on_replaced(now)
    subject.on_reply(7, final=False)
    assert actions(subject, DEAD, [8]) == [Action.GIVE_UP]
    assert actions(machine(recover=False), DEAD, [1]) == [Action.GIVE_UP]


def test_a_lost_worker_stays_lost_while_its_broker_is_silent():
    subject = machine()
    subject.on_discarded(1)
    assert [subject.on_broker_failure(now).action for now in (2, 9)] == [Action.WAIT] * 2
    assert (subject.state, subject.seconds_in_state(9)) == (State.ORPHANED, 7)
    subject.on_sent(10, 0.0, suspect=False)
    assert subject.probe_at == 10
    subject.on_replaced(11)
    assert not subject.worker_is_lost
