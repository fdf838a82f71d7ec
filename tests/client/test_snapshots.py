import pickle

import numpy as np
import pytest

import envserver
from envserver_client.errors import ArgumentError, CallOrderError, SnapshotError
from tests.client.runs import ENGINES, STICKY, digest, play, script

FIRE, RIGHT, LEFT, DOWN = 1, 3, 4, 5


@pytest.fixture(scope="module", params=ENGINES)
def pools(request, place):
    """The same four envs, in two shards and in one."""
    options = {**STICKY, "engine": request.param, "max_episode_frames": 1200}
    with (
        place.open("Seaquest", 4, shards=2, **options) as envs,
        place.open("Seaquest", 4, shards=1, **options) as other,
    ):
        yield envs, other


@pytest.fixture
def envs(pools):
    pools[0].reset(seed=0)
    play(pools[0], 5)
    return pools[0]


def hold(envs, action, steps):
    return [envs.step([action] * envs.num_envs) for _ in range(steps)][-1]


@pytest.mark.parametrize(("engine", "seeds", "steps"), [("native", 50, 200), ("ale", 4, 40)])
def test_a_snapshot_is_whole_under_sticky_actions(open_pool, engine, seeds, steps):
    envs, other = (open_pool("Seaquest", seeds, engine=engine, **STICKY) for _ in range(2))

    def record(pool):
        return digest(hold(pool, RIGHT, 1), play(pool, steps - 1))

    envs.reset(seed=0)
    hold(envs, LEFT, 35)
    snapshot = envs.snapshot()
    expected = record(envs)
    hold(envs, FIRE, 2)
    assert digest(envs.restore(snapshot)) == digest(other.restore(snapshot))
    assert record(envs) == record(other) == expected


def test_a_restore_shows_the_snapshot_without_a_step(envs):
    obs, *_, info = hold(envs, 0, 30)
    pictures, snapshot = envs.render(), envs.snapshot()
    assert (hold(envs, DOWN, 40)[0] != obs).any()
    assert digest(envs.restore(snapshot), envs.render()) == digest((obs, info), pictures)


def test_a_snapshot_disturbs_nothing(pools):
    for pool in pools:
        pool.reset(seed=2)
    for actions in script(pools[0], 5):
        pools[0].snapshot()
        assert digest(pools[0].step(actions)) == digest(pools[1].step(actions))


def test_some_envs_go_back_and_the_rest_go_on(envs):
    obs = hold(envs, RIGHT, 35)[0]
    snapshot = envs.snapshot([3, 0])
    hold(envs, DOWN, 3)
    bystanders = envs.snapshot([1, 2])
    restored, info = envs.restore(snapshot)
    assert snapshot.env_ids == (3, 0) == tuple(info["env_id"])
    assert (restored == obs[[3, 0]]).all()
    assert envs.snapshot([1, 2]) == bystanders
    assert (envs.restore(snapshot, [1, 2])[0] == obs[[3, 0]]).all()


def test_one_state_fills_many_envs(envs):
    root = pickle.loads(pickle.dumps(envs.snapshot()))[2]
    actions = script(envs, 40)[:, 2]
    expected = [envs.step([0, 0, action, 0])[0][2] for action in actions]
    envs.restore(root, range(4))
    for action, obs in zip(actions, expected, strict=True):
        assert (envs.step([action] * 4)[0] == obs).all()


def test_a_snapshot_follows_a_pending_step_and_a_restore_drops_its_result(envs):
    envs.send([RIGHT] * 4)
    snapshot = envs.snapshot()
    obs = envs.recv()[0]
    envs.send([LEFT] * 4)
    assert (envs.restore(snapshot)[0] == obs).all()
    with pytest.raises(CallOrderError):
        envs.recv()


def test_the_live_switches_are_part_of_a_state(envs):
    snapshot = envs.snapshot()
    envs.set_attr("clip_rewards", True)
    envs.restore(snapshot)
    assert envs.get_attr("clip_rewards") == (False,) * 4


@pytest.mark.parametrize(
    ("snapshot", "env_ids", "words"),
    [
        (lambda whole: b"state", None, "Expected a Snapshot"),
        (lambda whole: whole[:2], [0, 1, 2], "2 envs cannot go into 3"),
        (lambda whole: whole[0], [4], "no env 4"),
    ],
)
def test_a_bad_restore_changes_nothing(envs, snapshot, env_ids, words):
    before = envs.snapshot()
    with pytest.raises(ArgumentError, match=words):
        envs.restore(snapshot(before), env_ids)
    assert envs.snapshot() == before


@pytest.mark.parametrize(
    ("engine", "profile", "mode"),
    [
        ("native", "gymnasium", "next_step"),
        ("native", "sb3", "same_step"),
        ("native", "envpool", "next_step"),
        ("ale", "ale", "next_step"),
    ],
)
def test_snapshots_hold_across_every_kind_of_episode_end(open_pool, engine, profile, mode):
    options = {"episodic_life": True, "after_life_loss": "continue", "max_episode_frames": 400}
    envs = open_pool(
        "Breakout", 1, engine=engine, profile=profile, autoreset_mode=mode, **options, **STICKY
    )
    envs.reset(seed=1)
    ends, results, actions = {}, [], script(envs, 200)
    for step, action in enumerate(actions):
        results.append(result := envs.step(action))
        if step < 160 and (result[2] | result[3]).any():
            ends[step] = envs.snapshot()
    assert {bool(results[step][3][0]) for step in ends} == {True, False}
    for step, snapshot in ends.items():
        assert (envs.restore(snapshot)[0] == results[step][0]).all()
        following = slice(step + 1, step + 41)
        assert digest(list(map(envs.step, actions[following]))) == digest(results[following])


def test_an_ended_env_still_needs_its_reset(open_pool):
    envs = open_pool("Pong", 1, autoreset_mode="disabled", max_episode_frames=8, noop_max=0)
    unstarted = envs.snapshot()
    envs.reset(seed=0)
    assert hold(envs, 0, 2)[3].all()
    ended = envs.snapshot()
    for snapshot, words in ((ended, "has ended"), (unstarted, "has not been reset")):
        envs.reset()
        envs.restore(snapshot)
        with pytest.raises(CallOrderError, match=words):
            envs.step([0])


def test_a_state_goes_only_into_its_own_game(open_pool):
    envs = open_pool(["Pong", "SpaceInvaders"])
    envs.reset(seed=0)
    before = envs.snapshot()
    with pytest.raises(SnapshotError, match=r"game='Pong'.*env 1 has 'SpaceInvaders'"):
        envs.restore(before[0], np.arange(2))
    assert envs.snapshot() == before


def test_other_envs_have_no_snapshots(open_pool):
    envs = open_pool("CartPole-v1", 1)
    envs.reset(seed=0)
    with pytest.raises(SnapshotError, match="Only Atari"):
        envs.snapshot()
    assert envs.step([0])[1] == [1]


@pytest.mark.parametrize("engine", ["native", "ale"])
@pytest.mark.parametrize(
    "looks",
    [
        ({}, {"obs_type": "rgb", "screen_size": 30, "frame_stack": 2}),
        ({"screen_size": (42, 168)}, {}),
        ({"obs_type": "ram"}, {"pooling": "none"}),
    ],
)
def test_a_state_goes_into_a_pool_of_another_look(open_pool, engine, looks, tmp_path):
    source, target = (open_pool("Alien", 1, engine=engine, **look) for look in looks)
    for envs in source, target:
        envs.reset(seed=0)
        seen = [envs.step([action % 18])[0] for action in range(30)][-1]
    wanted = [target.step([action])[0] for action in range(6)][-1]
    obs, _ = target.restore(source.snapshot())
    assert (obs == seen[:, -1:]).all()
    assert ([target.step([action])[0] for action in range(6)][-1] == wanted).all()
    with pytest.raises(ValueError, match="the same setting"):
        target.load(source.save(tmp_path / "envs.ckpt"))


def test_a_state_with_sticky_actions_plans_without_them(open_pool):
    acting, planning = (open_pool("Alien", 2, repeat_action_probability=p) for p in (0.5, 0))
    acting.reset(seed=0)
    for action in range(70):
        acting.step([action % 18] * 2)
    state = acting.snapshot([0])
    for envs, agree in (planning, True), (acting, False):
        envs.restore(state, [0, 1], seed=1)
        obs = [envs.step([2 + turn % 4] * 2)[0] for turn in range(60)][-1]
        assert np.array_equal(*obs) == agree
        state = envs.snapshot([0])


def test_lists_arrays_and_masks_select_states(envs):
    shown = [envs.step([RIGHT, LEFT, DOWN, FIRE])[0] for _ in range(60)][-1]
    snapshot = envs.snapshot()
    for index in [0, 0, 3], np.array([-1, 2]), [True, False, False, True], range(1, 3):
        chosen = snapshot[index]
        assert np.array_equal(envs.restore(chosen, range(len(chosen)))[0], shown[index])
    with pytest.raises(ArgumentError, match="an env twice"):
        envs.restore(snapshot[[0, 0]])
    with pytest.raises(ArgumentError, match="flat list"):
        snapshot[[[0], [1]]]
    with pytest.raises(IndexError):
        snapshot[[4]]
    drawn = np.random.default_rng(0).choice(list(snapshot), 4)
    assert np.array_equal(envs.restore(drawn)[0], shown[[each.env_ids[0] for each in drawn]])


def test_a_missing_file_can_be_told_from_a_bad_one(envs, tmp_path):
    (bad := tmp_path / "bad").write_text("[" * 100_000)
    loads = envs.load, envserver.Evaluation.load, envserver.ReplayBuffer.load, envserver.Recording
    for load in loads:
        with pytest.raises(FileNotFoundError, match="absent: No such file") as caught:
            load(tmp_path / "absent")
        assert isinstance(caught.value, SnapshotError)
        for path in bad, "~nobody-here/x":
            with pytest.raises(ArgumentError) as caught:
                load(path)
            assert not isinstance(caught.value, OSError)


def test_a_snapshot_goes_through_bytes_with_its_envs(envs):
    shown = [envs.step([RIGHT, LEFT, DOWN, FIRE])[0] for _ in range(60)][-1]
    data = envs.snapshot([3, 1]).to_bytes()
    envs.reset(seed=5)
    obs, info = envs.restore(envserver.Snapshot.from_bytes(data))
    assert info["env_id"].tolist() == [3, 1]
    assert np.array_equal(obs, shown[[3, 1]])
    for bad, words in (data[:-1], "damaged"), (b"", "not an envserver"), ("a path", "not str"):
        with pytest.raises(ArgumentError, match=words):
            envserver.Snapshot.from_bytes(bad)
