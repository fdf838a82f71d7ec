"""The real pipelines that the profiles copy, built from envserver's options, and their judge."""

import ale_py
import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from envserver_client import table as t
from envserver_client.catalogue.games import find_game
from tests.envs.local import Local

gymnasium.register_envs(ale_py)
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)

COUNTERS = {
    "lives": t.LIVES,
    "frame_number": t.FRAME_NUMBER,
    "episode_frame_number": t.EPISODE_FRAME_NUMBER,
}


def console_keywords(settings):
    """For `gymnasium.make` of one raw console."""
    shared = "repeat_action_probability", "full_action_space", "mode", "difficulty", "continuous"
    return {
        "frameskip": 1,
        "max_num_frames_per_episode": settings["max_episode_frames"],
        **{name: settings[name] for name in shared},
    }


def gymnasium_wrappers(settings, num_envs=1):
    def make():
        env = AtariPreprocessing(
            gymnasium.make(f"ALE/{settings['game']}-v5", **console_keywords(settings)),
            noop_max=settings["noop_max"],
            frame_skip=settings["frame_skip"],
            screen_size=tuple(settings["screen_size"] or (160, find_game(settings["game"]).height)),
            terminal_on_life_loss=settings["episodic_life"],
            grayscale_obs=settings["obs_type"] == "grayscale",
        )
        return FrameStackObservation(env, settings["frame_stack"])

    return SyncVectorEnv([make] * num_envs, autoreset_mode=settings["autoreset_mode"])


def ale_vector(settings, num_envs=1):
    shared = "repeat_action_probability", "full_action_space", "noop_max", "episodic_life"
    return ale_py.AtariVectorEnv(
        find_game(settings["game"]).rom_id,
        num_envs,
        max_num_frames_per_episode=settings["max_episode_frames"],
        continuous=settings["continuous"],
        img_width=settings["screen_size"][0],
        img_height=settings["screen_size"][1],
        grayscale=settings["obs_type"] == "grayscale",
        stack_num=settings["frame_stack"],
        frameskip=settings["frame_skip"],
        maxpool=settings["pooling"] == "max",
        reward_clipping=settings["clip_rewards"],
        use_fire_reset=settings["fire_reset"],
        **{name: settings[name] for name in shared},
    )


def random_actions(space, steps, num_envs=1, seed=0):
    rng = np.random.default_rng(seed)
    if isinstance(space, gymnasium.spaces.Box):
        return rng.uniform(space.low, space.high, (steps, num_envs, 3)).astype(np.float32)
    return rng.integers(space.n, size=(steps, num_envs))


def follow(make_peer, game, steps, seed=0, script=None, **options):
    """Play one env beside a next-step peer, comparing all that both report. Returns our steps."""
    ours = Local(game, **options)
    peer = make_peer(ours.settings)
    assert ours.action_space == peer.single_action_space
    assert ours.batch.observation_space == peer.single_observation_space
    played = [ours.reset(seed)]
    _compare(played[0], *peer.reset(seed=seed), "the reset")
    if script is None:
        script = random_actions(ours.action_space, steps, seed=seed)
    for step, actions in enumerate(script):
        played.append(seen := ours.step(actions))
        obs, *outcome, info = peer.step(actions)
        assert np.array_equal([seen.rewards, seen.terminated, seen.truncated], outcome), step
        _compare(seen, obs, info, step)
    peer.close()
    return played


def _compare(seen, obs, info, when):
    for name, row in COUNTERS.items():
        assert np.array_equal(seen.table[row], info[name]), (name, when)
    assert np.array_equal(seen.obs, obs), when


def endings(played):
    """The flags of each episode's last step, as (terminated, truncated)."""
    flags = [(bool(seen.terminated[0]), bool(seen.truncated[0])) for seen in played]
    return [pair for pair in flags if any(pair)]
