import json
import re
from ast import literal_eval
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import ClipReward

import envserver
import envserver_client
from envserver_client import table as t
from envserver_client.adapters import cleanrl, envpool
from envserver_client.catalogue.games import find_game
from envserver_client.scores import summarise
from tests.envs.local import Local

ROOT = Path(__file__).parents[1]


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


def test_the_suites_name_games_that_have_baselines():
    suites = envserver.suites
    assert [len(set(each)) for each in (suites.ATARI_57, suites.ATARI_100K, suites.ATARI_5)] == [
        57,
        26,
        5,
    ]
    assert {*suites.ATARI_100K, *suites.ATARI_5} < set(suites.ATARI_57)
    assert [find_game(name).name for name in suites.ATARI_57] == list(suites.ATARI_57)


def test_each_game_may_keep_its_own_actions(open_pool):
    games = ["Pong", "Breakout", "Alien"]
    envs = open_pool(games, full_action_space=False, shards=2)
    assert envs.action_space == gymnasium.spaces.MultiDiscrete([6, 4, 18])
    envs.reset(seed=[5, 5, 5])
    before = envs.snapshot()
    for actions, ids in (([0, 4, 0], None), ([17, 6], [2, 0]), ([0, -1, 0], None)):
        with pytest.raises(ValueError, match="position 1 is out of range: that env's game has"):
            envs.step(np.array(actions), ids)
    assert envs.snapshot() == before
    envs.action_space.seed(0)
    script = [envs.action_space.sample() for _ in range(60)]
    last = [envs.step(actions)[0] for actions in script][-1]
    for env, game in enumerate(games):
        alone = open_pool(game)
        alone.restore(before[env], [0])
        assert np.array_equal([alone.step(a[[env]])[0] for a in script][-1][0], last[env])


def test_scores_are_normalized_as_papers_do():
    games = ("Pong", "Boxing", "Pong", "Freeway", "Enduro", "Breakout")
    scores = np.array([[-20.7], [12.1], [14.6], [0], [860.5 * 9], [1.7 + 28.8 * 3]])
    result = summarise(scores, games, {})
    assert list(result.per_game) == ["Pong", "Boxing", "Freeway", "Enduro", "Breakout"]
    assert result.per_game["Pong"].scores.tolist() == [[-20.7], [14.6]]
    assert result.human_normalized == pytest.approx({"mean": 2.7, "median": 1, "iqm": 1.5})
    assert result.to_rliable() == pytest.approx(np.array([[1, 3, 9, 0, 0.5]]))


def test_a_game_with_no_baseline_is_named(caplog):
    result = summarise(np.array([[14.6], [3.0]]), ("Pong", "Kaboom"), {})
    assert result.human_normalized == {
        "mean": 1,
        "median": 1,
        "iqm": 1,
        "without_baseline": ["Kaboom"],
    }
    assert "leave out Kaboom" in caplog.text
    with pytest.raises(ValueError, match="No baseline is published for Kaboom"):
        result.to_rliable()
    assert np.isnan(result.per_game["Kaboom"].human_normalized["mean"])


def test_another_mode_or_difficulty_has_no_baseline(open_pool, tmp_path, caplog):
    games = ["Pong", "Breakout", "Breakout", "Boxing", "Freeway"]
    switches = {"mode": [0, None, 4, None, None], "difficulty": [0, None, None, 1, None]}
    played = envserver.evaluate(open_pool(games, max_episode_frames=200, **switches), fire)
    for result in (played, envserver.Evaluation.load(played.save(tmp_path / "result.json"))):
        assert result.human_normalized["without_baseline"] == ["Boxing", "Breakout"]
        assert result.per_game["Freeway"].to_rliable() == 0
        with pytest.raises(ValueError, match="Breakout in mode 4"):
            result.per_game["Breakout"].to_rliable()
    assert "Boxing at difficulty 1, Breakout in mode 4" in caplog.text


@pytest.mark.parametrize("seed", [None, np.int64(4)])
@pytest.mark.parametrize(
    "kind", ["cleanrl", "envpool", pytest.param("sb3", marks=pytest.mark.heavy)]
)
def test_an_adapter_in_mid_game_starts_new_games(kind, seed):
    game, options = "AsterixNoFrameskip-v4", {"num_workers": 0}
    if kind == "sb3":
        from envserver_client.adapters.sb3 import make_atari_vec_env

        envs = adapter = make_atari_vec_env(game, 1, 0, **options)
    elif kind == "envpool":
        envs = adapter = envpool.make_gym("Asterix-v5", seed=0, episodic_life=True, **options)
    else:
        envs = ClipReward(adapter := cleanrl.make_atari_envs(game, 1, **options), 0, 1)
    steps = []

    def policy(observations):
        steps.append(observations)
        return fire(observations)

    with closing(envs):
        envs.reset()
        for _ in range(50):
            envs.step(fire([0]))
        envserver.evaluate(envs, policy, seed=seed)
        (length,) = adapter.pool.get_attr("last_game_frames")
        assert length < 4 * (len(steps) + 50), "the earlier steps were part of the game"
        assert seed is None or adapter.pool.np_random_seed == (4,)


def test_numpys_seeds_are_pythons(open_pool):
    envs = open_pool("CartPole-v1", 2)
    for seed in (np.array(5), np.uint8(5), np.array([5, 6])):
        result = envserver.evaluate(envs, fire, seed=seed)
        assert json.dumps(result.settings["seed"]) == str(seed.tolist())
        assert envs.np_random_seed == (5, 6)


def test_a_result_saves_with_its_settings(open_pool, tmp_path):
    envs = open_pool(["Boxing", "Kaboom"], max_episode_frames=400)
    result = envserver.evaluate(envs, fire, 2, seed=np.int64(3))
    path = result.save(tmp_path / "new" / "result.json")
    document = json.loads(path.read_text())
    assert (document["settings"]["max_episode_frames"], document["settings"]["seed"]) == (400, 3)
    assert document["human_normalized"] == result.human_normalized
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(json.dumps(document), encoding, newline="\r\n")
        loaded = envserver.Evaluation.load(path)
        assert (loaded, loaded.per_game, loaded.settings) == (
            result,
            result.per_game,
            result.settings,
        )
    for text in (
        "",
        "[]",
        json.dumps({**document, "scores": [1, 2]}),
        json.dumps({**document, "format": 2}),
        json.dumps({**document, "unlike_baseline": ["in mode 1"] * 3}),
    ):
        path.write_text(text)
        with pytest.raises(ValueError, match=r"result\.json is not a saved evaluation"):
            envserver.Evaluation.load(path)


def example(page, word):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    (code,) = (block for block in blocks if word in block)
    return code


def assert_follows(protocol, settings):
    """By its row in the manual's table."""
    page = (ROOT / "docs/evaluation.md").read_text()
    names, cells = (
        re.search(rf"^\| {re.escape(start)}.*", page, re.MULTILINE)[0].split("|")[3:8]
        for start in ("`protocol`", f"`{protocol}`")
    )
    for name, cell in zip(names, cells, strict=True):
        assert settings[name.strip(" `")] == literal_eval(cell.strip(" `").replace(",", "")), name
    assert not settings["episodic_life"]


def run_the_readmes_evaluation():
    names = {}
    exec(example("README.md", "ATARI_100K"), names)
    names["envs"].close()
    return names["result"]


def test_the_readmes_example_follows_atari_100k(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(envserver.suites, "ATARI_100K", ("Asterix", "Breakout"))  # short games
    result = run_the_readmes_evaluation()
    assert_follows("atari100k", result.settings)
    assert result.to_rliable().shape == (1, 2)


@pytest.mark.long
def test_the_readmes_random_play_on_atari_100k_normalizes_to_about_zero(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    result = run_the_readmes_evaluation()
    assert len(result.per_game) == 26
    assert abs(result.human_normalized["iqm"]) < 0.03


def test_the_manuals_example_opens_the_protocol_that_it_names():
    names = {"envserver": envserver}
    exec(example("docs/evaluation.md", "ATARI_57").partition("result =")[0], names)
    with names["envs"] as envs:
        assert_follows("wang2016", envs.settings)
