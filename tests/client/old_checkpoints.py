"""Checkpoints of earlier releases, which must load for ever and play on as they did.

`python -m tests.client.old_checkpoints` writes this release's. Run it for a new format version,
and leave the older files as they are.
"""

import json
from pathlib import Path

import numpy as np

import envserver
from envserver_client.checkpoint import VERSION
from tests.client.runs import ENGINES, digest

FOLDER = Path(__file__).with_name("checkpoints")
GAME, NUM_ENVS = "ALE/Breakout-v5", 2


def sequel(envs, steps=100):
    """A digest of the next steps. It leaves out the infos, which may gain keys."""
    script = (np.arange(NUM_ENVS) + step * step // 7 for step in range(steps))
    return digest([envs.step(actions % 4)[:4] for actions in script])


def main():
    FOLDER.mkdir(exist_ok=True)
    for engine in ENGINES:
        with envserver.make(GAME, NUM_ENVS, engine=engine) as envs:
            envs.reset(seed=0)
            sequel(envs, 50)
            file = envs.save(FOLDER / f"v{VERSION}-{engine}.envs")
            record = {"engine": engine, "sequel": sequel(envs)}
            file.with_suffix(".json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
