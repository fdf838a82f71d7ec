import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import ClipReward

import envserver
import envserver_client
from envserver_client.protocol import table as t
from tests.envs.local import Local


def fire(observations):
    return np.ones(len(observations), int)


@pytest.mark.parametrize(
    "options",
    [
        {"profile": "sb3"},
        {"profile": "envpool", "episodic_life": True, "autoreset_mode": "Disabled"},
        {"profile": "ale", "episodic_life": True},
    ],
    ids=lambda options: options["profile"],
)
def test_scores_are_of_whole_games_and_unclipped(open_pool, options):
    options = {"obs_type": "ram", "frame_skip": 16, **options}
    envs = open_pool("Asterix", 2, **options)
    result = envserver.evaluate(
        ClipReward(envs, 0, 1) if options["profile"] == "ale" else envs, fire, 2, seed=0
    )
    assert envs.get_attr("episodic_life") == (True, True)

    options.update(autoreset_mode="NextStep", episodic_life=options["profile"] != "ale")
    expected = [[], []]
    for env, scores in enumerate(expected):
        solo = Local("Asterix", **options)
        solo.reset(env)
        while len(scores) < 2:
            if (table := solo.step([1]).table)[t.GAME_OVER, 0]:
                scores.append(table[t.GAME_SCORE, 0])
    assert result.scores.tolist() == expected
    assert (result.count, result.min, result.max) == (4, np.min(expected), np.max(expected))
    assert (result.mean, result.std) == (np.mean(expected), np.std(expected))
    assert result.max >= 50


def test_short_games_count_no_more_than_long_ones(open_pool):
    factories = [
        lambda steps=steps: gymnasium.make("MountainCar-v0", max_episode_steps=steps)
        for steps in (2, 10)
    ]
    result = envserver_client.evaluate(open_pool(factories), fire, games=3)
    assert result.scores.tolist() == [[-2] * 3, [-10] * 3]
    assert repr(result) == "Evaluation(count=6, min=-10.0, max=-2.0, mean=-6.0, std=4.0)"


def test_what_cannot_be_evaluated_is_refused(open_pool):
    envs = open_pool("CartPole-v1", 2, batch_size=1)
    for arguments, words in [
        ((envs, fire, 0), "games must be at least 1"),
        ((envs, fire, 1), "batch_size"),
        (("Pong", fire, 1), "needs a pool"),
    ]:
        with pytest.raises(ValueError, match=words):
            envserver.evaluate(*arguments)
