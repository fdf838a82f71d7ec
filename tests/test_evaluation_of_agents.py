"""Protocols, recurrent policies, resting envs, and merged runs."""

import io
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import envserver
from envserver import Evaluation, evaluate
from envserver_client.catalogue.baselines import RANDOM_AND_HUMAN
from envserver_client.evaluation import progress
from envserver_client.options.protocols import PROTOCOLS
from envserver_client.scores import summarise


def still(obs):
    return np.zeros(len(obs), int)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_protocol_sets_its_options_and_given_ones_win(open_pool, name):
    envs = open_pool(["Pong", "Breakout"], protocol=name, max_episode_frames=60)
    assert envs.settings.items() >= {**PROTOCOLS[name], "max_episode_frames": 60}.items()
    result = evaluate(envs, still)
    assert result.protocol == name
    wanted = PROTOCOLS[name]["max_episode_frames"]
    assert result.departures == {"max_episode_frames": {"used": 60, "protocol": wanted}}


@pytest.mark.parametrize(
    ("options", "protocol", "departures"),
    [
        ({"noop_max": 0}, "dopamine", []),
        ({}, None, []),
        ({"protocol": "atari100k", "episodic_life": True}, "atari100k", []),
        ({"protocol": "wang2016", "profile": "sb3"}, "wang2016", ["fire_reset", "episodic_life"]),
    ],
)
def test_a_result_says_which_protocol_it_followed(options, protocol, departures, tmp_path):
    with envserver.make("Breakout", num_workers=0, **options) as envs:
        path = evaluate(envs, lambda obs: still(obs) + 1, seed=0).save(tmp_path / "result.json")
    result = Evaluation.load(path)
    assert (result.protocol, list(result.departures)) == (protocol, departures)


def test_an_unknown_protocol():
    with pytest.raises(ValueError, match="machado2018"):
        envserver.make("Pong", protocol="machado")


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("source", ["Breakout", "CartPole-v1"])
def test_a_recurrent_policy_sees_each_game_start_and_only_rows_that_count(open_pool, mode, source):
    lives = {"episodic_life": True, "after_life_loss": "continue"} if source == "Breakout" else {}
    envs, memory, games = (
        open_pool(source, 3, autoreset_mode=mode, **lives),
        np.zeros(3, int),
        [[], [], []],
    )

    def policy(obs, starts, ids=slice(None)):
        assert len(obs) == len(starts) == len(memory[ids])
        memory[ids] = np.where(starts, 0, memory[ids]) + 1
        for env, start in zip(np.arange(3)[ids], starts, strict=True):
            games[env] += [0] * int(start)
            games[env][-1] += 1
        return (memory[ids] // (np.arange(3)[ids] + 1)) % envs.single_action_space.n

    result = evaluate(envs, policy, 2, seed=0, starts=True, active_only=True)
    # Under NextStep the policy also acts on each episode's last observation.
    unplayed = np.array(games) - result.lengths
    episodes = (5 if lives else 1) * (mode == "NextStep")
    assert (unplayed == [episodes, max(episodes - 1, 0)]).all()
    assert envs.stats()["steps"] <= np.sum(games) + 3
    again = evaluate(envs, policy, 2, seed=0, starts=True)
    assert (again.scores == result.scores).all()
    assert (again.lengths == result.lengths).all()


def test_finished_envs_rest_under_wrappers_and_end_no_more_episodes(open_pool):
    envs = RecordEpisodeStatistics(pool := open_pool(["Breakout", "Pong"]))
    result = evaluate(envs, lambda obs: [1, 0], seed=0)
    assert result.lengths[0, 0] * 3 < result.lengths[1, 0]
    assert pool.stats()["steps"] == result.lengths.sum() + 1
    assert list(envs.return_queue) == result.scores.ravel().tolist()
    before = pool.stats()["steps"]
    envs.step([0, 0])
    assert pool.stats()["steps"] == before + 2


def test_a_policy_that_returns_other_rows_is_refused(open_pool):
    envs = open_pool(lambda: gymnasium.make("CartPole-v1"), 2, allow_pickle=True)
    with pytest.raises(ValueError, match="given 2 rows"):
        evaluate(envs, lambda obs, ids: [0], active_only=True)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda _: terminal})()
    monkeypatch.setattr(progress, "_FIRST_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", screen)
    with envserver.make("Pong", 2, num_workers=0, max_episode_frames=60) as envs:
        evaluate(envs, still, 3)
    assert ("Evaluating: 0 of 6 games" in screen.getvalue()) == terminal
    assert "\n" not in screen.getvalue()


GAMES = "Alien", "Boxing", "Pong", "Qbert", "Seaquest"
NORMALIZED = np.array(
    [[0.1, 2.5, 0.9, 0.3, 0], [0.4, 7, 1.1, 0.2, 0.05], [-0.1, 3, 0.6, 1.5, 0.02]]
)


def run_of(games, seed, count=2, **settings):
    low, high = np.array([RANDOM_AND_HUMAN[game] for game in games]).T
    means = low + (high - low) * NORMALIZED[seed, list(map(GAMES.index, games))]
    scores = means[:, None] + np.linspace(-1, 1, count)
    return summarise(
        scores, games, {"seed": seed, "noop_max": 30, **settings}, {}, np.ones(scores.shape, int)
    )


def test_runs_merge_by_game_and_seed(tmp_path):
    singles = [run_of((game,), seed, 2 + seed) for seed in (2, 0) for game in GAMES[::-1]]
    paths = [each.save(tmp_path / f"{number}.json") for number, each in enumerate(singles)]
    earlier = Evaluation.merge(paths).save(tmp_path / "merged.json")
    merged = Evaluation.merge([earlier, run_of(GAMES, 1, 3)])
    assert merged.to_rliable() == pytest.approx(NORMALIZED)
    assert merged.count == merged.lengths.size == 5 * (2 + 3 + 4)
    assert merged.per_game["Pong"].to_rliable() == pytest.approx(NORMALIZED[:, [2]])
    # From rliable 1.2.0's aggregate_mean, aggregate_median and aggregate_iqm.
    assert merged.human_normalized == pytest.approx(
        {"mean": 1.17133333, "median": 0.66666667, "iqm": 0.57222222}
    )


def test_what_cannot_be_merged():
    for text, other in {
        "noop_max is 30 in one, and 0": run_of(("Alien",), 0, noop_max=0),
        "the mode of Pong": run_of(("Pong",), 1, mode=1),
    }.items():
        with pytest.raises(ValueError, match=text):
            Evaluation.merge([run_of(("Pong",), 0), other])
    with pytest.raises(ValueError, match="Some have 2, but Alien has 1"):
        Evaluation.merge([run_of(("Alien", "Pong"), 0), run_of(("Pong",), 1)]).to_rliable()
    with pytest.raises(ValueError, match="no evaluations"):
        Evaluation.merge([])
