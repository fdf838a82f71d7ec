"""Checks that race_check.sh would see a race in the core. Only that script collects this file."""

import subprocess
import sys

# This pokes a console while its thread steps it, which the pool itself never does.
RACE = """
import envserver
with envserver.make("Pong", 2, num_workers=0, num_threads=1) as envs:
    envs.reset(seed=0)
    for _ in range(1000):
        envs.send([0, 0])
        envs._pool._envs._engine.poke(0, 0, 0)
        envs.recv()
"""


def test_a_planted_race_is_reported():
    child = subprocess.run([sys.executable, "-c", RACE], capture_output=True, text=True)
    assert "ThreadSanitizer: data race" in child.stderr
    assert child.returncode != 0
