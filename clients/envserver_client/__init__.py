"""The client of envserver. It needs no compiler and no emulator."""

from envserver_client import suites
from envserver_client.connecting import connect
from envserver_client.errors import EnvServerError
from envserver_client.evaluation import evaluate
from envserver_client.options.declared import Options
from envserver_client.recording.reader import Recording
from envserver_client.recording.writer import Recorder
from envserver_client.replay.buffer import ReplayBuffer
from envserver_client.scores import Evaluation
from envserver_client.snapshots import Snapshot
from envserver_client.vector_env import RemoteVectorEnv
from envserver_client.version import __version__

__all__ = [
    "EnvServerError",
    "Evaluation",
    "Options",
    "Recorder",
    "Recording",
    "RemoteVectorEnv",
    "ReplayBuffer",
    "Snapshot",
    "__version__",
    "connect",
    "evaluate",
    "suites",
]
