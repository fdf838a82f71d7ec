"""Episode boundaries, scores and seeds, as a learner sees them."""

import hashlib

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from envserver_client import table as t
from envserver_client.options.declared import ENV_OPTIONS
from tests.engines.oracle import load_ale
from tests.envs.local import Local
from tests.envs.peers import endings, random_actions

FIRE = [1]
LIFE_EPISODES = {"episodic_life": True, "after_life_loss": "continue"}
STEADY = {"noop_max": 0, "repeat_action_probability": 0.0}
both_modes = pytest.mark.parametrize("mode", ["NextStep", "SameStep"])


def until(envs, action, row, most=5000):
    """Hold an action until a row of the table is set, and return every step."""
    played = []
    while not played or not played[-1].table[row, 0]:
        assert len(played) < most
        played.append(envs.step(action))
    return played


def column(played, row):
    return [int(seen.table[row, 0]) for seen in played]


def lasts(played):
    return [seen for seen in played if seen.terminated[0] or seen.truncated[0]]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_call_by_call(connect, mode):
    envs = connect("Pong", autoreset_mode=mode, max_episode_frames=20, **STEADY)
    twin = Local("Pong", frame_skip=4, **STEADY)
    assert envs.metadata["autoreset_mode"] is envs.autoreset_mode is mode
    envs.reset(seed=0)
    twin.reset(0)
    for _ in range(4):
        before, _, _, truncated, _ = envs.step([2])
        assert np.array_equal(before, twin.step([2]).obs)
        assert not truncated[0]
    obs, _, terminated, truncated, info = envs.step([2])
    assert (terminated[0], truncated[0]) == (False, True)
    last, last_info = obs, info
    if mode is AutoresetMode.SAME_STEP:
        last, last_info = info["final_obs"][0][None], info["final_info"]
    elif mode is AutoresetMode.NEXT_STEP:
        obs, *outcome, info = envs.step([3])
        assert not np.any(outcome)
    else:
        with pytest.raises(RuntimeError, match="Reset it first"):
            envs.step([3])
        obs, info = envs.reset(options={"reset_mask": truncated})
    assert np.array_equal(last[0, :3], before[0, 1:])
    assert (last_info["episode_frame_number"][0], last_info["game_steps"][0]) == (20, 5)
    assert np.array_equal(obs, twin.reset().obs)
    assert info["episode_frame_number"][0] == 0


def test_final_observations_are_kept_for_just_the_envs_that_end(connect):
    options = {"profile": "envpool", "autoreset_mode": "SameStep"}
    envs = connect("Pong", 4, max_episode_frames=120, num_workers=2, **options)
    twin = Local("Pong", 4, **options)
    envs.reset(seed=0)
    twin.reset(0)
    for step, actions in enumerate(random_actions(twin.action_space, 30, 4)):
        if step == 10:
            envs.reset(env_ids=[0, 3])
        *_, truncated, info = envs.step(actions)
        unlimited = twin.step(actions).obs
    assert truncated.tolist() == info["_final_obs"].tolist() == [False, True, True, False]
    assert info["final_obs"][0] is info["final_obs"][3] is None
    assert np.array_equal(np.stack(info["final_obs"][1:3]), unlimited[1:3])


@pytest.mark.parametrize("profile", ["gymnasium", "ale"])
def test_the_limit_counts_the_frames_of_the_game_and_not_of_the_life(profile):
    options = {"fire_reset": False, "max_episode_frames": 600, **LIFE_EPISODES, **STEADY}
    envs = Local("Breakout", profile=profile, **options)
    envs.reset(0)
    played = until(envs, FIRE, t.TERMINATED) + until(envs, [0], t.TRUNCATED)
    # With no FIRE the ball is never served, so only the limit can end this game.
    assert endings(played) == [(True, False), (False, True)]
    assert column(played, t.EPISODE_FRAME_NUMBER)[-1] == 600


@pytest.mark.parametrize("lives", [True, False], ids=["lost life", "game over"])
@pytest.mark.parametrize(
    ("profile", "tie"),
    [
        ("gymnasium", (True, True)),
        ("cleanrl", (True, True)),
        ("sb3", (True, False)),
        ("ale", (True, False)),
        ("envpool", (False, True)),
    ],
)
def test_the_flags_around_the_limit(profile, tie, lives):
    def first_ending(**limit):
        options = {"episodic_life": lives, "fire_reset": False, "obs_type": "ram", **STEADY}
        envs = Local("Breakout", profile=profile, frame_skip=10, **options, **limit)
        envs.reset(0)
        played = []
        while not endings(played):
            played.append(envs.step(FIRE))
        frames = column(played, t.EPISODE_FRAME_NUMBER)
        assert frames == sorted(set(frames)), "a restart with no flag"
        return *endings(played), 10 * len(played) if profile == "envpool" else frames[-1]

    _, frames = first_ending()
    around = [first_ending(max_episode_frames=frames + shift)[0] for shift in (-10, 0, 10)]
    assert around == [(False, True), tie, (True, False)]


@pytest.mark.parametrize("game", ["Atlantis", "Breakout", "Pong"])
def test_game_over_is_the_consoles_signal_and_not_the_lives(game):
    envs = Local(game, obs_type="ram", frame_skip=20, **LIFE_EPISODES)
    envs.reset(0)
    played = until(envs, FIRE if game == "Breakout" else [0], t.GAME_OVER)
    assert column(played, t.GAME_ENDED) == [0] * (len(played) - 1) + [1]
    assert column(played, t.GAME_SCORE)[-1] == sum(column(played, t.RAW_REWARD))
    if game == "Pong":
        assert set(column(played, t.LIVES)) == {0}
        assert column(lasts(played), t.GAME_SCORE) == [-21]
    else:
        assert len(lasts(played)) >= 5


def test_bricks_stay_broken_until_the_last_life():
    envs = Local("Breakout", profile="sb3", obs_type="ram")
    wall = envs.reset(1).obs[0, -1, :36]
    script = iter(random_actions(envs.action_space, 1000, seed=1))
    lives, whole = [], []
    while len(lives) < 5:
        if (seen := envs.step(next(script))).terminated[0]:
            lives.append(seen.table[t.LIVES, 0])
            whole.append(np.array_equal(seen.newest[0, -1, :36], wall))
    assert lives == [4, 3, 2, 1, 0]
    assert whole[3:] == [False, True]


@pytest.mark.parametrize("profile", ["gymnasium", "sb3", "envpool", "ale"])
def test_a_reset_whose_noops_lose_the_game_gives_a_live_one(profile):
    envs = Local("Tetris", profile=profile, obs_type="ram", noop_max=3000)
    envs.reset(0)
    for _ in range(20):
        before = envs.batch.table[t.FRAME_NUMBER, 0]
        seen = envs.reset()
        assert not seen.table[[t.REWARD, t.RAW_REWARD, t.GAME_OVER, t.TERMINATED]].any()
        if seen.table[t.FRAME_NUMBER, 0] - before > seen.table[t.EPISODE_FRAME_NUMBER, 0]:
            return
    pytest.fail("no game ended during the no-ops")


def test_neighbours_do_not_disturb_each_other():
    options = {"obs_type": "ram", "max_episode_frames": 70}
    together = Local("Pong", 8, **options)
    script = random_actions(together.action_space, 40, 8)
    together.reset(5)
    played = [together.step(actions) for actions in script]
    assert len({step for step, seen in enumerate(played) if seen.truncated.any()}) > 4
    for env in range(8):
        alone = Local("Pong", **options)
        alone.reset(5 + env)
        for actions, seen in zip(script, played, strict=True):
            solo = alone.step(actions[env : env + 1])
            assert np.array_equal(solo.obs[0], seen.obs[env])
            assert np.array_equal(solo.table[:, 0], seen.table[:, env])


def test_each_score_is_its_own_games_and_is_never_clipped():
    def play(clip):
        options = {"obs_type": "ram", "max_episode_frames": 700, "clip_rewards": clip}
        envs = Local("SpaceInvaders", **options)
        envs.reset(0)
        return [until(envs, FIRE, t.GAME_ENDED) for _ in range(3)]

    for number, (clipped, plain) in enumerate(zip(play(True), play(False), strict=True)):
        rewards = [seen.rewards[0] for seen in plain]
        assert [seen.rewards[0] for seen in clipped] == np.sign(rewards).tolist()
        for game in (clipped, plain):
            last = game[-1].table[:, 0]
            assert last[t.GAME_SCORE] == sum(rewards) >= 5
            assert last[t.GAME_STEPS] == len(game) - (number > 0)  # less the step that reset it
            assert last[t.LIVES] > 0


@both_modes
def test_gymnasiums_statistics_agree_with_ours(connect, mode):
    options = {"max_episode_frames": 700, "frame_skip": 70, **STEADY}
    envs = RecordEpisodeStatistics(connect("SpaceInvaders", autoreset_mode=mode, **options))
    envs.reset(seed=0)
    records = []
    while len(records) < 5:
        *_, info = envs.step(np.array(FIRE))
        if "episode" in info:
            ours = info.get("final_info", info)
            assert info["episode"]["r"][0] == ours["game_score"][0] > 0
            records.append((info["episode"]["l"][0], ours["game_steps"][0]))
    assert records == [(10, 10)] * 5


def digests(envs, seed, steps):
    """One for each env, all of which play the same actions."""
    running = [hashlib.sha256(stack) for stack in envs.reset(seed=seed)[0]]
    for action in np.random.default_rng(0).integers(6, size=steps):
        for digest, stack in zip(running, envs.step([action] * envs.num_envs)[0], strict=True):
            digest.update(stack)
    return [digest.hexdigest() for digest in running]


def test_the_seed_decides(connect):
    envs = connect("ALE/Pong-v5", obs_type="ram")
    assert (envs.settings["repeat_action_probability"], envs.settings["noop_max"]) == (0.25, 30)
    first, other, zero, again = (digests(envs, seed, 500)[0] for seed in (1234, 1235, 0, 1234))
    assert first == again
    assert len({first, other, zero}) == 3
    with pytest.raises(ValueError, match="2 seeds for 1 envs"):
        envs.reset(seed=[1, 2])


@pytest.mark.heavy
def test_each_env_has_its_own_stream_in_every_layout(connect):
    layouts = [connect("ALE/Pong-v5", 16, num_workers=count, noop_max=0) for count in (1, 2, 4)]
    one, two, four = (digests(envs, 0, 50) for envs in layouts)
    assert one == two == four
    assert len(set(one)) == 16


def test_a_score_that_wraps_gives_ales_reward():
    envs, ale = Local("Asterix", frame_skip=1, obs_type="ram", **STEADY), load_ale("asterix")
    envs.reset(0)
    ale.reset_game()
    ram = envs.ram()
    ram[0x5E:0x61] = 0x99, 0x99, 0x50  # 999,950, and a bonus is worth 50
    envs.batch.set_attr([0], "ram", [ram])
    for address in range(0x5E, 0x61):
        ale.setRAM(address, int(ram[address]))
    rewards = []
    for action in random_actions(envs.action_space, 400)[:, 0].repeat(8):
        rewards.append(envs.step([action]).rewards[0])
        assert rewards[-1] == ale.act(ale.getMinimalActionSet()[action])
        if np.count_nonzero(rewards) == 2:
            break
    assert [reward for reward in rewards if reward] == [999_950, -999_950]


@pytest.mark.heavy
def test_chopper_command_ends_soon_after_its_last_life():
    envs = Local("ChopperCommand", 20, obs_type="ram", frame_skip=8)
    envs.reset(0)
    lifeless, over = np.zeros(20, int), np.zeros(20, bool)
    for actions in random_actions(envs.action_space, 3000, 20):
        seen = envs.step(actions)
        assert not seen.truncated.any()
        lifeless += (seen.table[t.LIVES] == 0) & ~over
        over |= seen.terminated
        if over.all():
            break
    assert over.all()
    assert lifeless.max() <= 30


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"env_frame_skip": 4}, "profiles sb3 and cleanrl"),
        ({"profile": "sb3", "env_frame_skip": (4, 4)}, "a range such as"),
        ({"profile": "sb3", "env_frame_skip": 0}, "at least 1"),
    ],
)
def test_a_skip_under_the_wrappers_is_checked(options, words):
    with pytest.raises(ValueError, match=words):
        Local("Pong", **options)


@pytest.mark.parametrize("profile", ["gymnasium", "sb3", "cleanrl", "envpool", "ale"])
def test_settings_name_every_rule_in_force(profile):
    settings = Local("ALE/Pong-v5", profile=profile).settings
    assert ENV_OPTIONS.keys() - settings.keys() == {"env_kwargs"}
    assert settings["repeat_action_probability"] == (0 if profile == "envpool" else 0.25)
    with pytest.raises(TypeError, match="frame_skip"):
        Local("Pong", profile=profile, frameskip=2)
