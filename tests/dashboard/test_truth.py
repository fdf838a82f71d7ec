"""The page in real Chromium: what it says of runs, of itself, and to whom it is usable."""

import csv
import io
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

import envserver
from tests.daemons import Daemon, unused_port
from tests.dashboard.pages import PICTURE, figure, part, pixels, until
from tests.watching import playing

pytestmark = pytest.mark.heavy

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
GAMES = ["Pong", "Breakout", "Seaquest", "Qbert"]
FORMULA = '=HYPERLINK("x"), é'


def test_the_empty_pages_example_plays_a_game_and_a_killed_learner_is_lost(open_page):
    with Daemon("--dashboard", "--lease", 2) as daemon:
        page = open_page(daemon.status()["dashboard"])
        page.get_by_text("No pools yet").wait_for()
        with subprocess.Popen(
            [sys.executable, "-c", page.locator("pre").first.text_content()]
        ) as learner:
            try:
                seen = set()
                until(
                    page, lambda: len(seen) > 3 or seen.add(part(page, "screen").evaluate(PICTURE))
                )
            finally:
                learner.kill()
        page.get_by_text("Lost", exact=True).wait_for()
        assert "the learner was silent" in part(page, "error").text_content()
        assert figure(page, "steps") > 0


@pytest.fixture(scope="module")
def mixed(watched):
    with (
        suppress(ValueError),
        envserver.connect(watched.address, "CartPole-v1", 2, name="a failure") as envs,
    ):
        envs.reset(seed=0)
        for _ in range(100):
            envs.step([0, 0])
        raise ValueError("the loss is <b>nan</b>")
    options = {"name": FORMULA, "max_episode_frames": 200, "total_steps": 10**6}
    with envserver.connect(watched.address, GAMES * 5, **options) as envs:
        envs.reset(seed=0)
        for _ in range(120):
            envs.step(envs.action_space.sample())
        yield envs


def test_a_failed_run_has_its_error_and_the_returns_of_any_env(open_page, mixed):
    card = open_page().locator(".ended", has_text="a failure")
    card.get_by_label("Details of a failure").click()
    card.locator(".scores").scroll_into_view_if_needed()
    card.locator(".scores .curve").wait_for(state="attached")
    assert card.locator(".condition").text_content() == "Failed"
    assert card.locator(".error").text_content() == "ValueError: the loss is <b>nan</b>"
    assert 8 < float(card.locator("[data-part=mean]").text_content()) < 11


def test_each_game_has_its_own_score_tiles_and_chart(open_page, mixed):
    page = open_page()
    until(page, lambda: page.locator(".tiles .game").all_text_contents() == GAMES * 4)
    rows = page.locator(".pool").first.locator(".games tbody tr")
    assert [row.locator("td").all_text_contents()[:2] for row in rows.all()] == [
        [game, "5"] for game in GAMES
    ]
    assert "20 envs in 4 games" in part(page, "about").text_content()
    page.get_by_role("button", name="Qbert", exact=True).click()
    assert part(page, "scoreTitle").text_content() == "Mean score of Qbert"
    assert part(page, "meanLabel").text_content().startswith("Qbert: mean of the last ")
    assert part(page, "timeSpan").text_content() == "last minute"


def test_a_chart_has_steps_times_values_smoothing_and_a_download(open_page, mixed):
    page = open_page()
    chart, curve = part(page, "rates"), page.locator(".rates .curve").first
    with playing(mixed):
        until(page, lambda: curve.count() and curve.get_attribute("d").count("L") > 3)
    labels = chart.locator("text").all_text_contents()
    assert sum(bool(re.fullmatch(r"\d\d:\d\d:\d\d", label)) for label in labels) > 2
    assert any(label.endswith(" steps") for label in labels)
    chart.hover()
    assert re.fullmatch(
        r"[\d,]+ steps/s, smoothed [\d,.]+\nat [\d,]+ steps, [\d:]+",
        part(page, "rateReading").text_content(),
    )
    page.mouse.move(0, 0)
    part(page, "scores").press("Home")
    assert re.search(r" over \d+ games?, smoothed ", part(page, "scoreReading").text_content())
    assert page.locator(".pool.replaying").count() == 0
    lines = (
        "chart => [...chart.querySelectorAll('.raw, .curve')].map(path => path.getAttribute('d'))"
    )
    assert len(set(chart.evaluate(lines))) == 2
    part(page, "smoothing").fill("0")
    assert len(set(chart.evaluate(lines))) == 1
    with page.expect_download() as download:
        part(page, "csv").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
    assert {row["run"] for row in rows} == {"'" + FORMULA}
    assert {row["game"] for row in rows} == {"", *GAMES}


def test_choices_outlive_a_reload_and_a_page_of_envs_is_never_blank(open_page, mixed):
    page = open_page()
    page.get_by_label("Pictures").select_option("0")
    page.get_by_label("Next envs").first.click()
    page.get_by_label("Enlarge env 17").click()
    page.get_by_role("button", name="Seaquest", exact=True).click()
    for _ in range(2):
        until(page, lambda: page.locator(".tiles .game").all_text_contents() == GAMES)
        until(page, lambda: pixels(part(page, "screen")).any())
        assert pixels(part(page, "mosaic")).any()
        assert page.locator(".close-up [data-part=env]").first.text_content() == "Env 17"
        assert page.get_by_label("Pictures").input_value() == "0"
        assert part(page, "scoreTitle").text_content() == "Mean score of Seaquest"
        page.reload()


def test_long_names_can_be_told_apart(open_page, watched, mixed):
    with envserver.connect(watched.address, "Pong", name="ppo_atari_breakout_" * 6 + "seed_2"):
        name = open_page().locator(".index b").last
        assert name.text_content().endswith("seed_2")
        assert name.evaluate(
            "b => b.scrollWidth <= b.clientWidth && b.scrollHeight <= b.clientHeight"
        )


def dashboard_of(daemon):
    (process,) = (
        p
        for p in psutil.Process(daemon.process.pid).children()
        if "dashboard" in " ".join(p.cmdline())
    )
    return process.pid


@pytest.mark.parametrize("stalled", [dashboard_of, lambda daemon: daemon.process.pid])
def test_a_stalled_connection_is_noticed_and_said_in_view(open_page, watched, mixed, stalled):
    page = open_page(**PHONE)
    part(page, "csv").scroll_into_view_if_needed()
    page.locator("body.live").wait_for()
    os.kill(pid := stalled(watched), signal.SIGSTOP)
    try:
        page.get_by_text("Not answering", exact=True).wait_for(timeout=15_000)
        assert 0 <= page.get_by_role("alert").bounding_box()["y"] < 50 < page.evaluate("scrollY")
    finally:
        os.kill(pid, signal.SIGCONT)
    page.locator("body.live").wait_for()


def test_an_old_link_says_that_it_has_expired(open_page):
    flags = "--dashboard", "--dashboard-port", unused_port(), "--dashboard-token"
    with Daemon(*flags, "old") as daemon:
        page = open_page(daemon.status()["dashboard"])
        page.locator("body.live").wait_for()
    with Daemon(*flags, "new"):
        page.get_by_text(re.compile("This link has expired.*Run `envserver status`")).wait_for()


SMALL_TARGETS = """() => [...document.querySelectorAll("button, select, input, a")]
  .filter(each => each.checkVisibility())
  .filter(each => Math.min(each.offsetWidth, each.offsetHeight) < 44).map(each => each.outerHTML)"""


def test_a_phone_shows_the_enlarged_env_and_has_room_for_a_finger(open_page, mixed):
    page = open_page(**PHONE)
    part(page, "mosaic").scroll_into_view_if_needed()
    page.get_by_label("Enlarge env 1,").tap()
    box = part(page, "screen").bounding_box()
    assert 0 <= box["y"] < box["y"] + box["height"] <= 640
    assert page.evaluate(SMALL_TARGETS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


# Each text against the colour behind it. Behind a label on a picture, that may be white.
CONTRASTS = """() => {
  const rgba = (text) => [...text.match(/[\\d.]+/g).map(Number), 1];
  const light = (rgb) => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => {
    const level = rgb[i] / 255;
    return sum + weight * (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const behind = (element) => {
    const colour = rgba(getComputedStyle(element).backgroundColor);
    const [, , , cover] = colour;
    if (!cover) return behind(element.parentElement);
    return colour.map((level) => level * cover + 255 * (1 - cover));
  };
  const isText = (node) => node.nodeType === Node.TEXT_NODE && node.data.trim();
  const shows = (each) => [...each.childNodes].some(isText) && each.checkVisibility();
  return [...document.body.querySelectorAll("*")].filter(shows).map((each) => {
    const style = getComputedStyle(each);
    const ink = rgba(each instanceof SVGElement ? style.fill : style.color);
    const [a, b] = [ink, behind(each)].map(light);
    return [Math.max(a / b, b / a), each.textContent];
  });
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_text_has_the_contrast_of_wcag_aa(open_page, mixed, scheme):
    page = open_page(color_scheme=scheme)
    until(
        page, lambda: page.locator(".curve").count() == 2 and page.locator(".stack canvas").count()
    )
    part(page, "rates").hover()
    page.evaluate("document.querySelector('.trouble').textContent = 'In trouble'")
    contrasts = page.evaluate(CONTRASTS)
    assert len(contrasts) > 100
    assert [each for each in contrasts if each[0] < 4.5] == []
