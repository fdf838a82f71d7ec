"""How a restored pool is played and digested.

The stored digests depend on every line of this file, so it must not change. It imports nothing of
the project, because it runs with the code of any release.
"""

import hashlib
import pickle

import numpy as np

STEPS = 300
STEPS_AFTER_RESET = 20
# Later releases may add keys to the infos, so only these are digested.
INFO_KEYS = {"lives", "raw_reward", "game_over", "frame_number", "episode_frame_number"}
INFO_KEYS |= {"game_score", "game_steps", "ram", "env_id", "final_obs", "final_info"}


def digest(value):
    """A hash of every array and plain value in `value`, at any depth."""
    hashed = hashlib.sha256()
    _absorb(hashed, value)
    return hashed.hexdigest()


def _absorb(hashed, value):
    if isinstance(value, dict):
        value = sorted(item for item in value.items() if item[0].lstrip("_") in INFO_KEYS)
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        hashed.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
    elif isinstance(value, list | tuple | np.ndarray):
        for item in value:
            _absorb(hashed, item)
    else:
        hashed.update(repr(value).encode())


def scripted_actions(envs, step):
    """Arbitrary actions. They come from a hash, since NumPy may change its random streams."""
    noise = hashlib.shake_128(str(step).encode()).digest(3 * envs.num_envs)
    noise = np.frombuffer(noise, np.uint8).reshape(-1, 3)
    space = envs.single_action_space
    if space.shape:
        return (space.low + noise / 256 * (space.high - space.low)).astype(np.float32)
    return noise[:, 0].astype(np.int64) % space.n


def play_on(envs, restored):
    """What a pool shows from a restore on. `restored` is the result of `load` or `restore`."""
    attributes = [envs.get_attr(name) for name in ("np_random_seed", "last_game_frames", "ram")]
    record = {"restored": digest([restored, attributes, envs.render()])}
    steps, episodes = [], np.zeros(envs.num_envs, int)
    for step in range(STEPS):
        result = envs.step(scripted_actions(envs, step))
        episodes += result[2] | result[3]
        steps.append(digest(result))
    record["steps"] = digest([steps, envs.get_attr("last_game_frames")])
    record["episodes"] = episodes.tolist()
    steps = [envs.reset()]
    steps += [envs.step(scripted_actions(envs, step)) for step in range(STEPS_AFTER_RESET)]
    record["after_reset"] = digest(steps)
    return record


def restore_file(envs, path):
    """Load a checkpoint, or restore a pickled snapshot. A single state goes into every env."""
    if path.suffix == ".envs":
        return envs.load(path)
    snapshot = pickle.loads(path.read_bytes())
    return envs.restore(snapshot, range(envs.num_envs) if len(snapshot) == 1 else None)
