"""`patch_ale` and `envserver run`, on programs in processes of their own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

COMMAND = str(Path(sys.executable).with_name("envserver"))
PLAYER = """
import multiprocessing, sys, zlib

def play(_=None):
    import ale_py, gymnasium
    env = gymnasium.make("ALE/Breakout-v5")
    env.reset(seed=0)
    digest = 0
    for step in range(50):
        digest = zlib.crc32(env.step(step % 4)[0], digest)
    return type(env.unwrapped.ale).__module__.split(".")[0], digest

if __name__ == "__main__":
    for method in ("spawn", "forkserver", "fork"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(*pool.apply(play))
    print(*play())
"""


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def test_a_program_and_its_children_get_the_engine_and_the_same_bytes(tmp_path):
    (script := tmp_path / "my train.py").write_text(PLAYER)
    plain, ours = run(sys.executable, script), run(COMMAND, "run", script)
    assert plain.stdout.count("ale_py") == 4, plain.stderr
    assert ours.stdout == plain.stdout.replace("ale_py", "envserver"), ours.stderr
    assert ours.stderr.count("native engine") == 1


@pytest.mark.parametrize("command", [[COMMAND], [sys.executable, "-m", "envserver"]])
@pytest.mark.parametrize("how", [["show.py"], ["-m", "show"], ["-u", "show.py"]])
def test_a_program_starts_as_under_python(tmp_path, command, how):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'their own'")
    (tmp_path / "show.py").write_text(
        "import sys, sitecustomize\n"
        "heavy = {'envserver', 'numpy', 'ale_py'} & set(sys.modules)\n"
        "print(sys.argv, sys.path, __name__, input(), sitecustomize.MARK, heavy)\n"
        "sys.exit(42)"
    )
    arguments = [*how, "--help", "--", "-m", "é $HOME", ""]
    options = {"cwd": tmp_path, "input": "hi", "env": {**os.environ, "PYTHONPATH": str(tmp_path)}}
    plain = run(sys.executable, *arguments, **options)
    ours = run(*command, "run", *arguments, **options)
    assert (ours.returncode, ours.stdout) == (42, plain.stdout)
    assert "their own set()" in ours.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_reach_the_program_itself(number):
    program = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"
    with subprocess.Popen([COMMAND, "run", "-c", program], stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.send_signal(number)
        assert process.wait() == -number


def test_help_and_a_missing_script():
    assert "-m MODULE" in run(COMMAND, "run", "--help").stdout
    assert "Missing argument" in run(COMMAND, "run").stderr
    assert "can't open file" in run(COMMAND, "run", "nowhere.py").stderr


CHECK = """
import ale_py, gymnasium
from envserver.verify import reference
from envserver.engines.alepy import emulator
made = ALEInterface(), ale_py.AtariEnv("pong").ale, gymnasium.make("ALE/Pong-v5").unwrapped.ale
assert all(type(each) is envserver.ALEInterface for each in made)
assert reference.ALEInterface is emulator.ALEInterface is envserver.ALEInterface.__base__
"""
PATCH, IMPORT = "import envserver; envserver.patch_ale()\n", "from ale_py import ALEInterface\n"


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ([sys.executable], PATCH + IMPORT),
        ([sys.executable], IMPORT + PATCH + PATCH),
        ([COMMAND, "run"], "import envserver; from envserver import ALEInterface\n"),
        ([COMMAND, "run"], "import envserver.engines.alepy.emulator\n" + IMPORT),
        ([COMMAND, "run"], "import envserver.verify.reference\n" + IMPORT),
    ],
)
def test_the_order_of_imports_does_not_matter(command, start):
    result = run(*command, "-c", start + CHECK)
    assert result.returncode == 0, result.stderr


OLDER = """
import ale_py, gymnasium, numpy as np
from ale_py import ALEInterface, AtariVectorEnv

class Counting(ALEInterface):
    def __init__(self):
        ALEInterface.__init__(self)
        self.acts = 0

    def act(self, action):
        self.acts += 1
        return ALEInterface.act(self, action)

class Doubling(AtariVectorEnv):
    def step(self, actions):
        AtariVectorEnv.step(self, actions)
        return super().step(actions)

def loaded(ale):
    ALEInterface.loadROM(ale, ale_py.roms.get_rom_path("pong"))
    return ale

before = loaded(Counting()), loaded(ALEInterface()), gymnasium.make("ALE/Pong-v5").unwrapped.ale
vectors = [Doubling("pong", 1, noop_max=0)]
import envserver; envserver.patch_ale()
for ale in (*before, loaded(Counting())):
    start = ale.getFrameNumber()
    ale.act(0), ALEInterface.act(ale, 0)
    assert isinstance(ale, ALEInterface) and ale.getFrameNumber() == start + 2
assert issubclass(Counting, ALEInterface) and not isinstance(before[1], Counting)
assert not isinstance(before[0].cloneState(), ALEInterface)
vectors.append(Doubling("pong", 1, noop_max=0))
assert [hasattr(each.ale, "pool") for each in vectors] == [False, True]
for envs in vectors:
    start = envs.reset()[1]["frame_number"]
    assert isinstance(envs, AtariVectorEnv)
    assert envs.step(np.zeros(1, int))[4]["frame_number"] == start + 8
"""


def test_subclasses_and_objects_from_before_the_patch_keep_working():
    result = run(sys.executable, "-c", OLDER)
    assert result.returncode == 0, result.stderr


VECTORS = """
import sys, zlib
import ale_py, gymnasium, numpy as np

def play(envs, **seed):
    digest = zlib.crc32(envs.reset(**seed)[0])
    for step in range(30):
        digest = zlib.crc32(envs.step(np.full(2, step % 4))[0], digest)
    print(digest, hasattr(getattr(envs, "ale", envs), "pool"))
"""
OF_ALE_PY = """
play(gymnasium.make_vec("ALE/Breakout-v5", 2), seed=1)
play(ale_py.AtariVectorEnv("pong", 2), seed=1)
"""
OF_ENVPOOL = """
import envpool
from envpool.registration import make_gym
play(envpool.make("Breakout-v5", env_type="gymnasium", num_envs=2, seed=3))
play(make_gym("Pong-v5", num_envs=2))
obs, info = envpool.make_gymnasium("Pong-v5", num_envs=3, batch_size=2).reset()
print(len(obs), envpool.make_spec("Pong-v5").action_space, envpool.__version__)
"""
HIDING_ENVPOOL = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name.startswith("envpool") else find(name, *rest)
"""


@pytest.mark.parametrize(
    "part",
    [OF_ALE_PY, pytest.param(OF_ENVPOOL, marks=pytest.mark.heavy)],
    ids=["ale-py", "EnvPool"],
)
def test_vector_envs_become_pools_with_the_same_bytes(part):
    plain = run(sys.executable, "-c", VECTORS + part)
    assert plain.stdout.count("False") == 2, plain.stderr
    for start in ("", HIDING_ENVPOOL)[: 1 + (part is OF_ENVPOOL)]:
        ours = run(COMMAND, "run", "-c", start + VECTORS + part)
        assert ours.stdout == plain.stdout.replace("False", "True"), ours.stderr


@pytest.mark.heavy
def test_what_is_left_to_envpool_and_which_gym_a_program_gets():
    program = """
import sys, types, envpool
made = envpool.make_gymnasium("CartPole-v1"), envpool.make_gymnasium("Pong-v5", render_width=9)
print([hasattr(each, "pool") for each in made])
import gym
for gym.__version__ in ("0.26.2", "0.23.1"):
    print(len(envpool.make("Pong-v5", env_type="gym").step([0])))
"""
    result = run(COMMAND, "run", "-c", program)
    assert result.stdout == "[False, False]\n5\n5\n", result.stderr
    assert result.stderr.count("envserver leaves") == result.stderr.count("leaves Pong-v5") == 1
    only_gym = "import envpool\n" + program[program.index("import gym") :]
    assert run(COMMAND, "run", "-c", HIDING_ENVPOOL + only_gym).stdout == "5\n4\n"
    result = run(COMMAND, "run", "-c", HIDING_ENVPOOL + program)
    assert "For any other task, run `pip install envpool`" in result.stderr
