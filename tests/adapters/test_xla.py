"""`xla()`, on the pool and on the EnvPool adapter, beside plain calls and beside the peers."""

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


@pytest.mark.parametrize("ready", [True, False])
def test_a_bad_action_is_an_error_and_moves_nothing(open_pool, ready):
    envs = open_pool("Pong", 2)
    handle, reset, step = envs.xla()
    reset(handle, 0)
    before, step = envs.snapshot(), jax.jit(step)
    step.lower(handle, jnp.zeros(2, jnp.int32)).compile()
    late = jax.jit(lambda x: (x @ x)[0, :2].astype(jnp.int32) + 6)
    with pytest.raises(Exception, match="The action 6 at position 0 is out of range"):
        jax.block_until_ready(
            step(handle, jnp.array([6, 0]) if ready else late(jnp.zeros((900, 900))))
        )
    for wrong, words in ((np.zeros(3, int), r"shape \(2,\), not \(3,\)"), (np.zeros(2), "float")):
        with pytest.raises(ValueError, match=words):
            step(handle, wrong)
    assert envs.snapshot() == before
    assert step(handle, jnp.array([1, 0]))[1][0].shape == (2, 4, 84, 84)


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
