"""An exception on the server's side arrives as that exception, at once."""

import builtins
import pickle
import sys

import gymnasium
import pytest

import envserver
from envserver import EnvServerError
from envserver_client.errors import RemoteError, builtin_of, passed_on
from tests.daemons import wait_until

BUILTINS = [
    name
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, Exception) and name == kind.__name__
]


@pytest.mark.parametrize("name", BUILTINS)
def test_every_built_in_exception_can_be_passed_on(name):
    for error in (first := passed_on(RemoteError, name, "a\nb"), pickle.loads(pickle.dumps(first))):
        assert (isinstance(error, RemoteError), str(error)) == (True, "a\nb")
        kept = not name.startswith(("Stop", "ExceptionGroup"))
        assert isinstance(error, getattr(builtins, name)) == kept
        assert not kept or issubclass(getattr(builtins, builtin_of(error)), getattr(builtins, name))


def test_a_game_that_cannot_get_through_its_menus(open_pool, caplog):
    with pytest.raises(ValueError, match="repeat_action_probability") as caught:
        open_pool("DoubleDunk", repeat_action_probability=1.0, engine="ale")
    assert isinstance(caught.value, EnvServerError)
    assert not caplog.messages


def test_an_envs_own_exceptions_keep_their_type_and_the_pool_goes_on(open_pool, caplog):
    class Own(LookupError):
        pass

    class Failing(gymnasium.Wrapper):
        def step(self, action):
            if action:
                raise Own("no such level")
            sys.exit("the env has had enough")

        @property
        def broken(self):
            return 1 / 0

    envs = open_pool(lambda: Failing(gymnasium.make("CartPole-v1")))
    for action, kind, words in ((1, LookupError, "no such level"), (0, RuntimeError, "had enough")):
        envs.reset()
        with pytest.raises(kind, match=f"Env 0 raised .*{words}"):
            envs.step([action])
    with pytest.raises(ZeroDivisionError):
        envs.get_attr("broken")
    assert not caplog.messages


def sabotage(monkeypatch, tmp_path, code):
    """Every Python that starts from now on runs this first."""
    (tmp_path / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.mark.parametrize(
    ("module", "function"),
    [
        ("envserver.broker.loop", "Broker.__init__"),
        ("envserver.broker.loop", "Broker._tick"),
        ("envserver.broker.loop", "Broker._open"),
        ("envserver.worker.process", "Worker.__init__"),
        ("envserver.worker.session", "Session.answer"),
        ("envserver.atari.core_shard", "CoreShard._finish"),
    ],
)
def test_a_private_server_that_fails_anywhere(monkeypatch, tmp_path, caplog, module, function):
    code = f"import {module} as m\nm.{function} = lambda *_, **__: open('/no/such/file')"
    sabotage(monkeypatch, tmp_path, code)
    with pytest.raises(FileNotFoundError, match="/no/such/file"), envserver.make("Pong") as envs:
        envs.reset()
    assert not caplog.messages


def test_a_private_broker_that_dies_in_mid_run_is_reported_once(monkeypatch, tmp_path):
    cue = tmp_path / "cue"
    code = f"""
import os, envserver.broker.loop as m
def tick(*arguments, usual=m.Broker._tick, **keywords):
    if os.path.exists({str(cue)!r}):
        os.unlink({str(cue)!r})
        raise OverflowError("a bug")
    usual(*arguments, **keywords)
m.Broker._tick = tick
"""
    sabotage(monkeypatch, tmp_path, code)
    with envserver.make("Pong") as envs:
        envs.reset(seed=0)
        cue.touch()
        wait_until(lambda: envs._pool._placement._directory._process.poll())
        with pytest.raises(OverflowError, match=r"private broker has died.*a bug"):
            envs.step([0])
        assert envs.recv()[4]["episode_frame_number"][0] > 0
