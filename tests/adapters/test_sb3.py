"""The SB3 adapter, and with it the `sb3` profile, beside `make_atari_env` and `VecFrameStack`."""

from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

pytestmark = pytest.mark.heavy


def full_id(game):
    return game if "-v" in game else f"{game}NoFrameskip-v4"


@pytest.fixture
def ours(place):
    from envserver_client.adapters.sb3 import make_atari_vec_env

    opened = []

    def ours(game, count=1, seed=0, **options):
        env_id, options = full_id(game), {**place.options(), **options}
        opened.append(make_atari_vec_env(env_id, count, seed, **options))
        return opened[-1]

    yield ours
    for envs in opened:
        envs.close()


def theirs(game, *arguments, **keywords):
    return theirs_by_id(full_id(game), *arguments, **keywords)


def theirs_by_id(env_id, count=1, seed=0, **keywords):
    import ale_py  # noqa: F401
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    return VecFrameStack(make_atari_env(env_id, count, seed, **keywords), 4)


def follow(envs, peer, steps):
    """Compare all that SB3 reports, and return our infos of the steps that ended an episode."""
    assert (envs.observation_space, envs.action_space) == (
        peer.observation_space,
        peer.action_space,
    )
    assert envs.action_space.sample() == peer.action_space.sample()
    assert np.array_equal(envs.reset(), peer.reset())
    script = np.random.default_rng(0).integers(envs.action_space.n, size=(steps, envs.num_envs))
    return [info for actions in script for info in step_both(envs, peer, actions)]


def step_both(envs, peer, actions):
    """Compare one step, and return our infos of the envs whose episodes it ended."""
    (*arrays, infos), (*expected, peer_infos) = envs.step(actions), peer.step(actions)
    for array, other in zip(arrays, expected, strict=True):
        assert array.dtype == other.dtype
        assert np.array_equal(array, other)
    for info, other in zip(infos, peer_infos, strict=True):
        for name in ("episode", "terminal_observation"):
            assert (name in info) == (name in other), name
        if "episode" in other:
            assert info["episode"] == {**other.pop("episode"), "t": info["episode"]["t"]}
        assert all(np.array_equal(info[name], other[name]) for name in other)
    return [info for info, done in zip(infos, arrays[2], strict=True) if done]


def limit(frames):
    return {"max_num_frames_per_episode": frames}


@pytest.mark.parametrize(
    ("game", "steps", "wrapper_kwargs", "env_kwargs"),
    [
        ("Breakout", 250, {}, {"repeat_action_probability": 0.25, "mode": 4, "difficulty": 1}),
        ("Breakout", 160, {"frame_skip": 1, "screen_size": 64}, limit(150)),
        ("SpaceInvaders", 120, {"frame_skip": 3, "clip_reward": False}, limit(300)),
        # With no FIRE, a step cut short shows the buffers of an earlier game.
        ("Tutankham", 30, {"frame_skip": 8, "noop_max": 4}, limit(9)),
        ("AirRaid", 40, {"frame_skip": 2, "noop_max": 0}, {**limit(31), "full_action_space": True}),
        # Lives and whole games end in the no-op step and in both FIRE steps.
        ("Breakout", 25, {"frame_skip": 40}, {}),
        ("Breakout", 15, {"frame_skip": 60}, {}),
        ("Breakout", 45, {"frame_skip": 80, "terminal_on_life_loss": False}, {}),
        # Its menus take another number of frames in each game, and Monitor counts none of them.
        ("DoubleDunk", 50, {}, {**limit(90), "repeat_action_probability": 0.25}),
        # The limit falls in the no-ops and in both FIRE steps.
        ("Pong", 40, {}, limit(22)),
    ],
)
def test_every_step_is_sb3s(ours, game, steps, wrapper_kwargs, env_kwargs):
    keywords = {"seed": 2**31 + 5, "wrapper_kwargs": wrapper_kwargs, "env_kwargs": env_kwargs}
    assert follow(ours(game, **keywords), theirs(game, **keywords), steps)


@pytest.mark.parametrize(
    ("env_id", "wrapper_kwargs", "engine"),
    [
        ("ALE/Breakout-v5", {"frame_skip": 1}, "native"),
        ("ALE/Breakout-v5", {}, "native"),
        ("Breakout-v4", {}, "native"),
        ("Breakout", {"action_repeat_probability": 0.25}, "gymnasium"),
        ("Breakout", {"clip_reward": False}, "native"),
    ],
)
def test_sb3s_words_mean_what_they_mean_there(ours, caplog, env_id, wrapper_kwargs, engine):
    from stable_baselines3.common import atari_wrappers, monitor

    keywords = {"wrapper_kwargs": wrapper_kwargs, "env_kwargs": limit(330), "count": 2}
    envs, peer = ours(env_id, **keywords), theirs(env_id, **keywords)
    assert follow(envs, peer, 100)
    assert (envs.pool.settings["engine"], caplog.messages) == (engine, [])
    for name in vars(monitor.Monitor):
        if name.startswith("get_") and name != "get_episode_times":
            assert envs.env_method(name) == peer.env_method(name), name
            assert envs.get_attr(name, -1)[0]() == peer.get_attr(name, -1)[0]()
    times, lengths = (envs.env_method(f"get_episode_{name}") for name in ("times", "lengths"))
    assert list(map(len, times)) == list(map(len, lengths)) != [0, 0]
    for kind in vars(atari_wrappers).values():
        if isinstance(kind, type) and issubclass(kind, gymnasium.Wrapper):
            assert envs.env_is_wrapped(kind) == peer.env_is_wrapped(kind), kind
    with pytest.raises(AttributeError, match="get_action_meanings"):
        envs.envs[0]


@pytest.mark.parametrize(
    ("env_id", "options", "frames"),
    [
        ("ALE/Pong-v5", {}, {16}),
        ("envserver:envserver/Pong-v5", {}, {16}),
        (["ALE/Pong", "Boxing-v5"], {}, {16}),
        ("Pong", {}, set(range(8, 17))),
        ("PongNoFrameskip", {}, {4}),
        ("pong", {}, {4}),
        ("ALE/Pong-v5", {"frame_skip": 4}, {4}),
        ("Pong", {"frame_skip": 3}, {3}),
    ],
)
def test_the_pace_of_each_form_of_id(caplog, env_id, options, frames):
    from envserver_client.adapters.sb3 import make_atari_vec_env

    with closing(make_atari_vec_env(env_id, 2, 0, num_workers=0, **options)) as envs:
        envs.reset()
        counts = [envs.step(np.array([0, 0]))[3][1]["frame_number"] for _ in range(100)]
    seen = set(np.diff(counts))
    assert seen <= frames
    assert (len(seen) > len(frames) / 2, caplog.messages) == (True, [])


def test_ids_of_two_paces_are_refused():
    from envserver_client.adapters.sb3 import make_atari_vec_env

    with pytest.raises(ValueError, match="NoFrameskip-v4 for 4 frames a step, or -v5 for 16"):
        make_atari_vec_env(["ALE/Pong-v5", "PongNoFrameskip-v4"], 2)


def test_a_checkpoint_keeps_its_pace(ours):
    """Those of 0.1 were all played at the pace of the wrappers alone, and do not say so."""
    old = ours("ALE/Pong-v5", frame_skip=4)
    shown, snapshot = old.reset(), old.pool.snapshot()
    settings = {name: each for name, each in snapshot._settings.items() if name != "env_frame_skip"}
    snapshot = replace(snapshot, _settings=settings)
    with pytest.raises(ValueError, match="has env_frame_skip=1, and this pool has 4"):
        ours("ALE/Pong-v5").pool.restore(snapshot)
    envs = ours("ALE/Pong-v5", env_frame_skip=1)
    envs.pool.restore(snapshot)
    assert np.array_equal(envs.reset(), shown)


@pytest.mark.parametrize("wrapper_kwargs", [{}, {"action_repeat_probability": 0.25}])
def test_a_second_reset_goes_on_with_the_game(ours, caplog, wrapper_kwargs):
    envs, peer = (make("Breakout", wrapper_kwargs=wrapper_kwargs) for make in (ours, theirs))
    envs.reset(), peer.reset()
    for _ in range(50):
        step_both(envs, peer, np.array([1]))
    envs.seed(3), peer.seed(3)
    assert np.array_equal(envs.reset(), peer.reset())
    step_both(envs, peer, np.array([1]))
    assert envs.step(np.array([1]))[3][0]["lives"] < 5
    assert caplog.messages == []


def test_learn_goes_on_from_a_checkpoint(ours, tmp_path):
    from stable_baselines3 import PPO

    first = ours("Breakout-v4", 2, seed=1)
    first.reset()
    shown = [first.step(np.array([1, 3]))[0] for _ in range(20)][-1]
    envs = ours("Breakout-v4", 2, seed=2)
    envs.pool.load(first.pool.save(tmp_path / "envs"))
    model = PPO("CnnPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, seed=3).learn(16)
    buffer = model.rollout_buffer  # by env, and then by step
    for step in range(8):
        assert np.array_equal(buffer.observations[step::8].transpose(0, 2, 3, 1), shown)
        shown = first.step(buffer.actions[step::8, 0].astype(int))[0]
    assert envs.env_method("get_total_steps") == first.env_method("get_total_steps")


def test_the_first_reset_starts_the_envs_that_were_not_restored(ours):
    first, envs, fresh = (ours("Pong", 2, seed=seed) for seed in (1, 2, 2))
    first.reset()
    shown = first.step(np.array([2, 3]))[0]
    envs.pool.restore(first.pool.snapshot([1]))
    assert np.array_equal(envs.reset(), [fresh.reset()[0], shown[1]])


def test_the_other_keywords_of_make_atari_env(ours, tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    keywords = {"start_index": 3, "vec_env_cls": DummyVecEnv, "env_kwargs": limit(100)}
    keywords["monitor_kwargs"] = {"info_keywords": ("lives",)}
    assert follow(ours("Pong", monitor_dir=tmp_path, **keywords), theirs("Pong", **keywords), 30)
    assert (tmp_path / "3.monitor.csv").read_text().splitlines()[1] == "r,l,t,lives"
    envs = ours("Pong", vec_env_cls=SubprocVecEnv)
    envs.reset()
    assert envs.step(np.array([0]))[1].dtype == np.float64


@pytest.mark.parametrize("env_id", ["Pong", "Pong-v4"])
def test_a_window(ours, monkeypatch, env_id):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    envs = ours(env_id, env_kwargs={"render_mode": "human"})
    envs.reset()
    assert (envs.render_mode, envs.render()) == ("human", None)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.array_equal(shown, envs.get_images()[0])


def test_termination_wins_a_tie_with_the_limit(ours):
    free = ours("Breakout")
    free.reset()
    script = np.random.default_rng(0).integers(4, size=(100, 1))
    frames = next(infos[0] for *_, dones, infos in map(free.step, script) if dones[0])
    keywords = {"env_kwargs": limit(frames["episode_frame_number"])}
    first, *_ = follow(ours("Breakout", **keywords), theirs("Breakout", **keywords), 100)
    assert (first["lives"], first["TimeLimit.truncated"], "episode" in first) == (4, False, True)


def test_ppo_ends_with_the_same_weights_and_true_scores(ours, tmp_path):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    def train(make, folder):
        envs = make("Breakout", 2, seed=1, monitor_dir=str(folder), env_kwargs=limit(400))
        model = PPO("CnnPolicy", envs, n_steps=64, batch_size=64, n_epochs=1, seed=1)
        first = [weights.clone() for weights in model.policy.parameters()]
        model.learn(256)
        assert not all(map(torch.equal, first, model.policy.parameters()))
        logs = [(folder / f"{env}.monitor.csv").read_text().splitlines()[1:] for env in (0, 1)]
        games = [[str(game["r"]), str(game["l"])] for game in model.ep_info_buffer]
        return model, games, [line.split(",")[:2] for log in logs for line in log[1:]]

    torch.set_num_threads(1)
    model, games, logged = train(ours, tmp_path / "ours")
    expected, peer_games, peer_logged = train(theirs, tmp_path / "theirs")
    assert all(map(torch.equal, model.policy.parameters(), expected.policy.parameters()))
    assert games == peer_games != []
    assert logged == peer_logged != []

    def judge(make):
        torch.manual_seed(0)
        envs = make("Assault", seed=5, env_kwargs=limit(600))
        return evaluate_policy(model, envs, 1, deterministic=False, return_episode_rewards=True)

    scores, lengths = judge(ours)
    assert (scores, lengths) == judge(theirs)
    assert lengths == [600]
    assert scores[0] >= 21  # what one hit is worth; clipped, it would count 1


def test_layouts_attributes_and_video(ours):
    from stable_baselines3.common.vec_env import VecFrameStack

    plain, first = ours("Pong", 2), ours("Pong", 2, channels_first=True)
    restacked = VecFrameStack(ours("Pong", 2, frame_stack=1), 4)
    for envs in (plain, first, restacked):
        envs.reset()
    obs, planes, again = (envs.step(np.array([2, 3]))[0] for envs in (plain, first, restacked))
    assert np.array_equal(obs, planes.transpose(0, 2, 3, 1))
    assert np.array_equal(obs, again)
    assert first.observation_space.shape == (4, 84, 84)

    plain.set_attr("clip_rewards", False, indices=1)
    assert plain.get_attr("clip_rewards") == [True, False]
    assert plain.env_method("get_action_meanings", indices=[1])[0][:2] == ["NOOP", "FIRE"]
    assert plain.get_attr("lives", indices=[]) == []
    assert not plain.has_attr("action_masks")
    assert plain.render().shape == (420, 160, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"wrapper_kwargs": {"clip_rewards": False}}, "clip_reward'"),
        ({"env_kwargs": {"frame_skip": 4}}, "'frame_skip' in wrapper_kwargs"),
        ({"env_kwargs": {"max_num_frames_per_episode": 0}}, "^max_num_frames_per_episode must"),
        ({"wrapper_kwargs": {"action_repeat_probability": 0.5}, "noop_max": 1}, "no option noop"),
        ({"monitor_kwargs": {"allow_early_resets": False}}, "allow_early_resets"),
        ({"batch_size": 1}, "batch_size"),
        ({"seed": -1}, "seed"),
    ],
)
def test_what_would_give_other_numbers_is_refused(ours, options, words):
    with pytest.raises(ValueError, match=words):
        ours("Pong", **options)
