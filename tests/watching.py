"""What the tests of the dashboard, of peeks and of recordings share."""

import threading
import time
from contextlib import closing, contextmanager

import av

from envserver.broker.operator import find_daemon
from envserver.monitoring.viewer import Viewer
from envserver_client.transport.channel import new_context

AWKWARD_NAME = '<img src=x onerror="window.owned=1">\'[red]\\&amp;\n\x1b[2Jé'


def pool_named(daemon, name):
    (pool,) = (each for each in daemon.status()["pools"] if each["name"] == name)
    return pool


@contextmanager
def viewing(daemon, token=None):
    server, record = find_daemon(daemon.address, None)
    token = record.token if token is None else token
    with new_context() as context, closing(Viewer(context, server, token)) as viewer:
        yield viewer


@contextmanager
def playing(envs, after_step=lambda: None):
    """A learner in a thread, which leaves most of the CPU to others."""
    done = threading.Event()

    def play():
        while not done.is_set():
            envs.step(envs.action_space.sample())
            after_step()
            time.sleep(0.01)

    envs.action_space.seed(0)
    thread = threading.Thread(target=play)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def decoded(path):
    with av.open(str(path)) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
