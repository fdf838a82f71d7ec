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
