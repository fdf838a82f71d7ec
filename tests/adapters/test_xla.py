"""`xla()`, on the pool and on the EnvPool adapter, beside plain calls and beside the peers."""

import itertools
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from envserver_client.adapters import envpool

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.heavy


def script(steps, count, choices=4):
    return np.random.default_rng(0).integers(choices, size=(steps, count), dtype=np.int32)


def scan(step, handle, actions):
    return jax.jit(lambda handle: jax.lax.scan(step, handle, actions))(handle)[1]


def assert_same_trees(found, expected):
    def check(ours, theirs):
        assert ours.dtype == theirs.dtype
        assert np.array_equal(ours, theirs)

    # The peers' named tuples are classes of their own.
    paths = [[p for p, _ in jax.tree_util.tree_leaves_with_path(t)] for t in (found, expected)]
    assert paths[0] == paths[1]
    for pair in zip(*map(jax.tree_util.tree_leaves, (found, expected)), strict=True):
        check(*pair)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_scan_gives_what_plain_steps_give(open_pool, mode):
    options = {"autoreset_mode": mode, "max_episode_frames": 120, "ram_labels": {"x": 72}}
    envs, plain = open_pool("Breakout", 3, **options), open_pool("Breakout", 3, **options)
    handle, reset, step = envs.xla()
    handle, (first, _) = jax.jit(reset)(handle, 5)
    assert np.array_equal(first, plain.reset(seed=5)[0])
    *outcomes, infos = scan(step, handle, script(60, 3))
    for turn, actions in enumerate(script(60, 3)):
        *expected, info = plain.step(actions)
        assert all(np.array_equal(a[turn], b) for a, b in zip(outcomes, expected, strict=True))
        for name in ("lives", "frame_number", "x", "game_over"):
            assert np.array_equal(infos[name][turn], info[name])
        last, ours = info.get("final_info", info), infos.get("final_info", infos)
        assert np.array_equal(ours["_game_score"][turn], last.get("_game_score", np.zeros(3)))
        for env in np.flatnonzero(info.get("_final_obs", [])):
            assert np.array_equal(infos["final_obs"][turn, env], info["final_obs"][env])
    assert ours["_game_score"].any()


def test_the_pools_functions_are_ale_pys(open_pool):
    from ale_py import AtariVectorEnv

    peer = AtariVectorEnv("space_invaders", 2)
    handle, reset, step = open_pool("SpaceInvaders", 2, profile="ale").xla()
    first, expected = reset(handle, seed=3)[1], peer.reset(seed=3)
    steps = scan(step, handle, script(150, 2))
    assert np.array_equal(first[0], expected[0])
    for turn, actions in enumerate(script(150, 2)):
        *outcome, info = peer.step(actions)
        ours = jax.tree_util.tree_map(lambda each, turn=turn: each[turn], steps)
        assert_same_trees((*ours[:4], {name: ours[4][name] for name in info}), (*outcome, info))


def test_no_step_is_dropped_merged_or_reordered(open_pool):
    """No result is used, and every call is given the same handle."""
    envs, plain = open_pool("Pong", 2), open_pool("Pong", 2)
    handle, reset, step = envs.xla()
    actions = script(12, 2, 6)

    @jax.jit
    def careless(slow):
        reset(handle, 1)
        step(handle, actions[0] + (slow @ slow).sum().astype(jnp.int32))
        step(handle, actions[1])
        step(handle, actions[1])
        jax.lax.fori_loop(2, 12, lambda k, _: (step(handle, jnp.asarray(actions)[k]), 0)[1], 0)

    careless(jax.jit(lambda x: x @ x)(jnp.zeros((700, 700))))
    plain.reset(seed=1)
    for each in (*actions[:2], *actions[1:]):
        plain.step(each)
    assert envs.snapshot() == plain.snapshot()  # this has to wait for JAX


def test_a_traced_mask_resets_only_its_envs(open_pool):
    envs = open_pool("Pong", 3, autoreset_mode="Disabled", noop_max=0)
    handle, reset, step = envs.xla()
    reset(handle, np.array([4, 5, 6]))
    step(handle, np.zeros(3, int))
    _, (_, info) = jax.jit(reset)(handle, jnp.array([9]), jnp.array([False, True, False]))
    assert info["episode_frame_number"].tolist() == [4, 0, 4]
    assert envs.np_random_seed == (4, 9, 6)


def test_other_envs_and_first_ready_batches(open_pool):
    envs, plain = open_pool("Pendulum-v1", 2), open_pool("Pendulum-v1", 2)
    handle, reset, step = envs.xla()
    reset(handle, 0)
    plain.reset(seed=0)
    torques = np.linspace(-1, 1, 10, dtype=np.float32).reshape(5, 2, 1)
    assert np.array_equal(scan(step, handle, torques)[0], [plain.step(each)[0] for each in torques])

    handle, reset, step = open_pool("Pong", 4, batch_size=2).xla()
    reset(handle, 0)
    assert scan(step, handle, script(8, 2))[0].shape == (8, 2, 4, 84, 84)


def test_actions_of_a_wrong_shape_or_dtype_are_refused_at_once(open_pool):
    handle, _, step = open_pool("Pong", 2).xla()
    for wrong, words in ((np.zeros(3, int), r"shape \(2,\), not \(3,\)"), (np.zeros(2), "float")):
        for function in (step, jax.jit(step)):
            with pytest.raises(ValueError, match=words):
                function(handle, wrong)


def test_wide_seeds_are_used_as_they_are(open_pool):
    envs, wide = open_pool("Pong", 2), 2**32 + 5
    handle, reset, _ = envs.xla()
    for seed, expected in [
        (wide, (wide, wide + 1)),
        (np.int64(wide), (wide, wide + 1)),
        (np.array(2**31), (2**31, 2**31 + 1)),
        (np.uint64(2**63), (2**63, 2**63 + 1)),
        ([wide, np.int64(2**32 - 1)], (wide, 2**32 - 1)),
        (np.array([2**40, -1]), (2**40, 2**32 - 1)),
    ]:
        reset(handle, seed)
        assert envs.np_random_seed == expected
    jax.jit(lambda: reset(handle, np.array([3, wide])))()
    for seed in (2**64, [2**64, 0], np.int64(-(2**32)), [jnp.int32(1), np.int64(wide)], True):
        with pytest.raises(ValueError, match="seed"):
            reset(handle, seed)
    assert envs.np_random_seed == (3, wide)


def test_wide_actions_and_env_ids_are_refused(place, open_pool):
    envs, wide = open_pool("Pong", 2), 2**32 + 1
    envs.reset(seed=0)
    with envpool.make_gymnasium("Pong-v5", num_envs=2, **place.options()) as adapter:
        adapter.reset()
        before = envs.snapshot(), adapter.pool.snapshot()
        (handle, _, step), (_, _, send, their_step) = envs.xla(), adapter.xla()
        calls = [step, send, their_step, lambda handle, ids: send(handle, [0, 0], ids)]
        calls.append(lambda handle, ids: their_step(handle, {"action": [0, 0], "env_id": ids}))
        wrongs = [0, wide], np.array([0, wide], np.uint64), [jnp.int32(0), np.int64(wide)]
        for call, wrong in itertools.product(calls, wrongs):
            with pytest.raises(ValueError, match=str(wide)):
                call(handle, wrong)
        assert (envs.snapshot(), adapter.pool.snapshot()) == before


def test_wide_actions_of_other_spaces_arrive_as_they_are(open_pool):
    class Keeper(gymnasium.Env):
        observation_space = gymnasium.spaces.Discrete(1)
        action_space = gymnasium.spaces.Dict(
            count=gymnasium.spaces.MultiDiscrete([2**40]),
            share=gymnasium.spaces.Box(0, 1, (1,), np.float64),
        )

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            self.kept = action["count"].item(), action["share"].item()
            return 0, 0.0, False, False, {}

    envs = open_pool(Keeper, 1)
    handle, reset, step = envs.xla()
    reset(handle)
    step(handle, {"count": np.array([[2**32 + 1]]), "share": np.array([[0.1]])})
    assert envs.get_attr("kept") == ((2**32 + 1, 0.1),)


def test_spaces_without_a_fixed_shape_are_refused(open_pool):
    class Words(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Text(5), gymnasium.spaces.Discrete(2)

    with pytest.raises(ValueError, match="fixed shapes"):
        open_pool(Words, 1).xla()


def test_jax_is_needed_only_for_xla():
    code = """
import sys
sys.modules["jax"] = None
import envserver
with envserver.make("Pong", num_workers=0) as envs:
    envs.reset()
    envs.xla()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "xla() needs JAX. Run `pip install jax`." in done.stderr


CONFIG = {"num_envs": 2, "seed": 3, "episodic_life": True, "max_episode_steps": 70}


@pytest.mark.parametrize("flavour", ["gymnasium", "dm", "gym"])
def test_a_scan_through_the_adapter_gives_envpools_bytes(place, flavour):
    import envpool as real

    def play(envs):
        envs.reset()
        handle, recv, send, step = envs.xla()
        halves = scan(lambda h, actions: recv(send(h, actions)), handle, script(10, 2))
        results = halves, scan(step, handle, script(90, 2))
        return jax.block_until_ready(results)

    # EnvPool gives the rows of a result in the order in which their envs finished.
    expected = play(real.make("Breakout-v5", flavour, num_threads=1, **CONFIG))
    if flavour == "gym":
        expected = tuple(
            (obs, reward, ended | cut, {**info, "TimeLimit.truncated": cut})
            for obs, reward, ended, cut, info in expected
        )
    with envpool.make("Breakout-v5", flavour, **CONFIG, **place.options(2)) as envs:
        assert_same_trees(play(envs), expected)


def test_the_adapters_asynchronous_loop(place):
    with envpool.make_gymnasium("Pong-v5", num_envs=4, batch_size=2, **place.options(2)) as envs:
        handle, recv, send, _ = envs.xla()
        envs.async_reset()

        def turn(_, handle):
            handle, (*_, info) = recv(handle)
            return send(handle, {"action": jnp.zeros(2), "env_id": info["env_id"]})

        jax.jit(lambda handle: jax.lax.fori_loop(0, 20, turn, handle))(handle)
        envs.recv(), envs.recv()
        assert envs.pool.stats()["steps"] == 40
