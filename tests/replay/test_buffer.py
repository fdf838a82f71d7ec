import errno
import hashlib
import os
import pickle
import threading
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

import envserver
from envserver import EnvServerError, ReplayBuffer
from envserver_client.adapters import envpool
from envserver_client.adapters.cleanrl import make_atari_envs
from envserver_client.frames import tape
from envserver_client.replay import buffer as buffer_module
from envserver_client.replay import store
from tests.replay.plain import Plain

FIXTURE = Path(__file__).parents[1] / "released" / "replay1" / "breakout.replay"
LOOKS = [
    {},
    {"frame_stack": 1},
    {"frame_stack": 30, "screen_size": (13, 7)},
    {"obs_type": "rgb", "screen_size": 21, "frame_stack": 2},
    {"obs_type": "ram"},
]
BUFFERS = st.fixed_dictionaries(
    {"capacity": st.sampled_from([2, 37, 150, 5000]), "n_step": st.sampled_from([1, 3, 7])}
)


@pytest.fixture(autouse=True)
def _sweep_often(monkeypatch):
    monkeypatch.setattr(buffer_module, "_SWEEP", 8)


@settings(max_examples=60)
@given(
    profile=st.sampled_from(["gymnasium", "sb3", "sb3_v5", "cleanrl", "envpool", "ale"]),
    mode=st.sampled_from(["NextStep", "SameStep", "Disabled"]),
    look=st.sampled_from(LOOKS),
    lives=st.booleans(),
    sizes=BUFFERS,
    alpha=st.sampled_from([0, 0.6]),
    seed=st.integers(0, 999),
)
def test_it_gives_what_a_plain_buffer_does(
    tmp_path_factory, profile, mode, look, lives, sizes, alpha, seed
):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("replay") / "buffer"
    options = {"profile": profile, "autoreset_mode": mode, "episodic_life": lives, **look}
    with envserver.make("Breakout", 3, num_workers=0, max_episode_frames=240, **options) as envs:
        buffer, plain = ReplayBuffer(envs, **sizes, alpha=alpha, seed=seed), Plain(**sizes)
        obs, over = envs.reset(seed=seed)[0], np.zeros(3, bool)
        saved = [(envs.snapshot([0]), False)]
        for _ in range(150):
            ids = rng.permutation(3)[: rng.integers(4)] if rng.random() < 0.2 else None
            rows = np.arange(3) if ids is None else ids
            actions = rng.integers(4, size=len(rows))
            buffer.add(obs[rows], actions, result := envs.step(actions, ids))
            new, rewards, terminated, truncated, info = result
            for row, env in enumerate(rows):
                ended = terminated[row] or truncated[row]
                last = info["final_obs"][row] if ended and mode == "SameStep" else new[row]
                if not over[env]:
                    plain.add(
                        env,
                        obs[env],
                        actions[row],
                        rewards[row],
                        last,
                        terminated[row],
                        truncated[row],
                    )
                obs[env], over[env] = new[row], ended and mode != "SameStep"
                if over[env] or rng.random() < 0.02:
                    saved.append((envs.snapshot([env]), over[env]))
            env, chance = rng.integers(3), rng.random()
            if chance < 0.06:
                state, was_over = saved[rng.integers(len(saved))]
                if not np.array_equal(seen := envs.restore(state, [env])[0][0], obs[env]):
                    obs[env], over[env] = seen, was_over
                else:  # nothing shows a buffer that such a restore has been made
                    obs[env], over[env] = envs.reset(env_ids=[env], seed=seed)[0][0], False
            elif chance < 0.08:
                over[env] = False
                obs[env] = envs.reset(env_ids=[env])[0][0]
            elif chance < 0.1:
                twin = ReplayBuffer.load(buffer.save(path), envs)
                if len(buffer):
                    assert data_equivalence(tuple(twin.sample(9)), tuple(buffer.sample(9)), True)
                buffer = twin
            elif chance < 0.2 and (batch := plain.check(buffer, 8)):
                buffer.update_priorities(batch.indices, rng.random(8) + 0.5)
            if mode == "Disabled" and over.any():
                obs, over[:] = envs.reset(options={"reset_mask": over})[0], False
        plain.check(buffer, 300)


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_with_a_batch_size(open_pool, aligned, mode):
    envs = open_pool("Breakout", 6, batch_size=2, autoreset_mode=mode, max_episode_frames=100)
    buffer, plain, sent = ReplayBuffer(envs, 200, n_step=3), Plain(200, 3), {}
    rng, over = np.random.default_rng(0), np.zeros(6, bool)
    if aligned:
        obs, ids, actions = envs.reset(seed=0)[0], np.arange(6), rng.integers(4, size=6)
        envs.send(actions, ids)
    else:
        envs.async_reset(seed=0)
        obs, *_, info = envs.recv()
        ids, actions = info["env_id"], rng.integers(4, size=2)
    sent.update(zip(ids, zip(obs, actions, strict=True), strict=True))
    for _ in range(200):
        result = envs.recv() if aligned else envs.step(actions, ids)
        new, rewards, terminated, truncated, info = result
        if aligned:
            buffer.add(*map(np.stack, zip(*map(sent.get, info["env_id"]), strict=True)), result)
        else:
            buffer.add(obs, actions, result, env_ids=ids)
        obs, ids, actions = new, info["env_id"], rng.integers(4, size=2)
        for row, env in enumerate(ids):
            ended = terminated[row] or truncated[row]
            last = info["final_obs"][row] if ended and mode == "SameStep" else new[row]
            if env in sent and not over[env]:
                plain.add(env, *sent[env], rewards[row], last, terminated[row], truncated[row])
            sent[env], over[env] = (new[row], actions[row]), ended and mode == "NextStep"
        if aligned:
            envs.send(actions, ids)
    plain.check(buffer, 400)


def test_observations_of_other_envs_than_the_results_are_refused(open_pool):
    envs = open_pool("Pong", 4)
    buffer, obs = ReplayBuffer(envs, 10), envs.reset(seed=0)[0]
    buffer.add(obs[:2], [0, 0], result := envs.step([0, 0], [0, 1]))
    with pytest.raises(ValueError, match="Pass the ids of its envs as env_ids"):
        buffer.add(result[0], [0, 0], envs.step([0, 0], [2, 3]))


def _gymnasium(name, mode, wrappers=()):
    return gymnasium.make_vec(
        name, 2, "sync", {"autoreset_mode": mode}, wrappers, max_episode_steps=11
    )


OTHERS = {
    "CartPole": lambda: _gymnasium("CartPole-v1", "NextStep"),
    "Pendulum": lambda: _gymnasium("Pendulum-v1", "SameStep"),
    "FrozenLake": lambda: _gymnasium("FrozenLake-v1", "SameStep"),
    "screens": lambda: _gymnasium("ale_py:ALE/Pong-v5", "SameStep"),
    "ale-py": lambda: gymnasium.make_vec("ale_py:ALE/Pong-v5", 2, max_num_frames_per_episode=60),
    "ale-py in colour": lambda: envserver.AtariVectorEnv(
        "pong", 2, max_num_frames_per_episode=60, autoreset_mode="SameStep", grayscale=False
    ),
    "EnvPool": lambda: envpool.make_gymnasium(
        "Pong-v5", num_envs=2, gray_scale=False, max_episode_steps=11, num_workers=0
    ),
    "CleanRL": lambda: make_atari_envs(
        "PongNoFrameskip-v4", 2, num_workers=0, max_episode_frames=90
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_libraries_envs(name):
    envs = OTHERS[name]()
    buffer, plain = ReplayBuffer(envs, 50, n_step=3, gamma=0.5), Plain(50, 3, 0.5)
    obs, over, endings = envs.reset()[0], [False] * 2, 0
    for _ in range(45):
        actions = np.array([envs.single_action_space.sample() for _ in range(2)])
        buffer.add(obs, actions, result := envs.step(actions))
        new, rewards, terminated, truncated, info = result
        finals = info.get("final_obs", info.get("final_observation"))
        for env, ended in enumerate(terminated | truncated):
            last = finals[env] if ended and finals is not None else new[env]
            if not over[env]:
                plain.add(
                    env, obs[env], actions[env], rewards[env], last, terminated[env], truncated[env]
                )
            over[env], endings = ended and finals is None, endings + ended
        obs = new
    envs.close()
    assert endings > 2
    plain.check(buffer, 200)


def invented(shape, count=1, dtype=np.uint8):
    spaces = {
        "single_observation_space": Box(0, 255, shape, dtype),
        "single_action_space": Discrete(4),
    }
    return SimpleNamespace(num_envs=count, metadata={"autoreset_mode": "Disabled"}, **spaces)


def add(buffer, obs, next_obs, reward=0.0):
    buffer.add(obs[None], [1], (next_obs[None], [reward], [False], [False], {}))


@given(
    shape=st.sampled_from([(3,), (4, 5, 9), (9, 9, 2), (2, 1031), (70, 80), (26, 8, 8)]),
    dtype=st.sampled_from([np.uint8, np.float32]),
    seed=st.integers(0, 999),
)
@settings(max_examples=30)
def test_c_and_numpy_keep_any_stacks_in_the_same_bytes(shape, dtype, seed):
    rng, made = np.random.default_rng(seed), []
    stacks = [np.zeros(shape, dtype)]
    for _ in range(70):
        stack = np.roll(stacks[-1], -rng.integers(3), rng.choice([0, -1]))
        changed = rng.random(shape) < rng.choice([0, 0.002, 0.2, 1])
        changed[: -1 if rng.random() < 0.8 else 0] = False
        stacks.append(np.where(changed, rng.integers(256, size=shape), stack).astype(dtype))
    for module in store, tape:
        with pytest.MonkeyPatch.context() as patch:
            for name in ("push_stacks", "read_stacks"):
                patch.setattr(store, name, getattr(module, name))
            buffer, plain = ReplayBuffer(invented(shape, 1, dtype), 40, n_step=2), Plain(40, 2)
            for obs, next_obs in pairwise(stacks):
                add(buffer, obs, next_obs)
                plain.add(0, obs, 1, 0, next_obs, False, False)
            plain.check(buffer, 40)
            made.append((buffer._store.chunks, buffer._store.heads.tolist()))
    assert made[0] == made[1]


def test_a_damaged_chunk_is_an_error_and_no_crash():
    rng, buffer = np.random.default_rng(0), ReplayBuffer(invented((2, 700)), 99, seed=0)
    for _ in range(40):
        add(buffer, *(rng.random((2, 2, 700)) < 0.01).astype(np.uint8))
    chunks, errors = buffer._store.chunks, 0
    whole = store.zstandard.decompress(packed := chunks[0])
    for turn in range(200):
        data = bytearray(whole if turn % 2 else packed)[: rng.integers(2 * len(whole))]
        for place in rng.integers(len(data), size=3) if data else ():
            data[place] = rng.integers(256)
        chunks[0] = bytes(data)
        try:
            buffer.sample(30)
        except ValueError:
            errors += 1
    assert errors > 50


def test_memory_stops_growing_and_noise_costs_what_it_would_raw():
    rng, buffer, sizes = np.random.default_rng(0), ReplayBuffer(invented((4, 84, 84)), 500), []
    frames = rng.integers(256, size=(2004, 84, 84), dtype=np.uint8)
    for k in range(2000):
        add(buffer, frames[k : k + 4], frames[k + 1 : k + 5])
        sizes.append(buffer.nbytes)
    assert 500 * 84 * 84 < sizes[499] < 1.01 * (504 + 4) * 84 * 84
    assert max(sizes) < 1.1 * sizes[499]


def filled(count=40, capacity=40, **options):
    buffer = ReplayBuffer(invented((1,)), capacity, seed=0, **options)
    for k in range(count):
        add(buffer, np.uint8([k % 256]), np.uint8([(k + 1) % 256]), k)
    return buffer


def test_samples_follow_the_priorities():
    buffer, priorities = filled(300, 300, alpha=0.5), np.arange(300.0) % 7
    buffer.update_priorities(np.arange(300), priorities)
    batch = buffer.sample(100_000, beta=0.7)
    shares = np.bincount(batch.indices % 7) / 100_000
    wanted = np.bincount(np.arange(300) % 7, priorities**0.5)
    assert shares == pytest.approx(wanted / wanted.sum(), abs=0.006)
    assert len(set(batch.indices)) == np.count_nonzero(priorities)
    assert batch.weights == pytest.approx(priorities[batch.indices] ** (-0.5 * 0.7))


def test_new_transitions_get_the_highest_priority_and_keep_it_from_late_updates():
    buffer = filled(4, 4, alpha=1)
    buffer.update_priorities([0, 1, 2, 3], [9, 1, 1, 1])
    add(buffer, np.uint8([4]), np.uint8([5]))
    buffer.update_priorities([0], [0])
    assert np.mean(buffer.sample(20_000).indices == 4) == pytest.approx(0.75, abs=0.02)


def test_uniform_samples_cover_all_that_is_kept():
    counts = np.bincount(filled(100).sample(40_000).indices)
    assert not counts[:60].any()
    assert counts[60:] == pytest.approx(1000, rel=0.15)


def test_it_writes_into_the_callers_arrays():
    out = np.zeros((2, 64, 1), np.uint8)
    batch = filled().sample(64, out=(first := out[0], out[1]))
    assert batch.obs is first
    assert (out[:, :, 0] == [batch.indices, batch.indices + 1]).all()


def test_one_thread_samples_while_another_adds():
    buffer = filled(10, 50)
    steps = (np.uint8([[k % 256], [(k + 1) % 256]]) for k in range(10, 3000))
    (adder := threading.Thread(target=lambda: [add(buffer, *each) for each in steps])).start()
    while adder.is_alive():
        batch = buffer.sample(64)
        assert (batch.obs[:, 0] == batch.indices % 256).all()
    assert len(buffer) == 50


ONE, REST = np.uint8([[1]]), ([0], [False], [False], {})
MISTAKES = {
    "must have the shape": lambda b: b.add(np.uint8([1]), [0], (ONE, *REST)),
    "must be uint8": lambda b: b.add(ONE / 255, [0], (ONE, *REST)),
    "the result's own array": lambda b: b.add(ONE, [0], (ONE, *REST)),
    "from 0 to 3": lambda b: b.add(ONE + 0, [256], (ONE, *REST)),
    "whole numbers": lambda b: b.add(ONE + 0, [0.5], (ONE, *REST)),
    "The rewards": lambda b: b.add(ONE + 0, [0], (ONE, [0, 0], *REST[1:])),
    "whole tuple": lambda b: b.add(ONE + 0, [0], ONE),
    "no env 1": lambda b: b.add(ONE + 0, [0], (ONE, *REST), env_ids=[1]),
    "at least 1": lambda b: b.sample(0),
    "a pair": lambda b: b.sample(1, out=ONE),
    "overlap": lambda b: b.sample(1, out=(ONE, ONE)),
    "finite": lambda b: b.update_priorities([0], [np.nan]),
    "not negative": lambda b: b.update_priorities([0], [-1]),
    "sample has returned": lambda b: b.update_priorities([40], [1]),
    "Use save": pickle.dumps,
    "is empty": lambda b: filled(0).sample(1),
    "at most": lambda b: ReplayBuffer(invented((1,)), 10**12),
    "a vector env": lambda b: ReplayBuffer(gymnasium.make("CartPole-v1"), 9),
    "one array": lambda b: ReplayBuffer(
        SimpleNamespace(num_envs=1, single_observation_space=Dict(a=Discrete(2))), 9
    ),
}


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(text):
    buffer = filled(alpha=1)
    with pytest.raises(EnvServerError, match=text):
        MISTAKES[text](buffer)
    assert data_equivalence(tuple(buffer.sample(99)), tuple(filled(alpha=1).sample(99)), True)


def test_any_damage_to_a_file_is_found(tmp_path):
    whole = (path := filled(alpha=1, n_step=2).save(tmp_path / "buffer")).read_bytes()
    for place in range(0, len(whole), 7):
        for data in whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]:
            path.write_bytes(data)
            with pytest.raises(EnvServerError, match=r"checksum|not an envserver replay"):
                ReplayBuffer.load(path)
    for text, old, new in [
        ("Upgrade", b"RPLY\1", b"RPLY\2"),
        ("malformed", b'"added": 40', b'"added": 20'),
    ]:
        forged = whole[:-32].replace(old, new)
        path.write_bytes(forged + hashlib.sha256(forged).digest())
        with pytest.raises(EnvServerError, match=text):
            ReplayBuffer.load(path)
    with pytest.raises(EnvServerError, match="No such file"):
        ReplayBuffer.load(tmp_path / "none")
    with pytest.raises(EnvServerError, match=r"shape \(1,\), and the envs have \(2,\)"):
        ReplayBuffer.load(filled().save(path), invented((2,)))


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = filled(5).save(tmp_path / "buffer")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(EnvServerError, match="No space left"):
        filled().save(path)
    assert len(ReplayBuffer.load(path)) == 5
    assert list(tmp_path.iterdir()) == [path]


def played():
    """What the fixture holds."""
    with envserver.make("Breakout", 2, num_workers=0, episodic_life=True) as envs:
        buffer, obs = ReplayBuffer(envs, 150, n_step=3, alpha=0.5, seed=0), envs.reset(seed=0)[0]
        for actions in np.arange(240).reshape(-1, 2) % 7 % 4:
            buffer.add(obs, actions, result := envs.step(actions))
            obs = result[0]
    return buffer


def test_a_file_of_version_1_opens():
    samples = (tuple(each.sample(300)) for each in (ReplayBuffer.load(FIXTURE), played()))
    assert data_equivalence(*samples, exact=True)
