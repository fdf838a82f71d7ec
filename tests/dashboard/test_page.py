"""The page, in real headless Chromium."""

import os
import signal

import numpy as np
import pytest

import envserver
from tests.dashboard.pages import PICTURE, figure, part, pixels, until
from tests.watching import AWKWARD_NAME, playing

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def page(browser, watched):
    with browser.new_page(viewport={"width": 1280, "height": 900}) as page:
        page.problems, page.questions = [], []
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("console", lambda line: line.type == "error" and page.problems.append(line.text))
        origin = watched.url.partition("?")[0]
        page.on("request", lambda r: r.url.startswith(origin) or page.problems.append(r.url))
        page.on(
            "websocket",
            lambda s: s.on("framesent", lambda _: page.questions.append(s.url.partition("?")[0])),
        )
        page.goto(watched.url)
        page.get_by_text("No pools yet").wait_for()
        yield page
        assert not page.problems


@pytest.fixture(scope="module")
def envs(watched, page):
    options = {"name": AWKWARD_NAME, "total_steps": 10**6, "max_episode_frames": 200}
    with envserver.connect(watched.address, "Breakout", 4, num_workers=2, **options) as pool:
        pool.reset(seed=0)
        page.wait_for_selector(".stack canvas")
        yield pool


def test_the_mosaic_changes_and_the_figures_rise(page, envs):
    mosaics, steps = set(), set()

    def seen_enough():
        mosaics.add(part(page, "mosaic").evaluate(PICTURE))
        steps.add(figure(page, "steps"))
        return len(mosaics) > 3 and len(steps) > 2 and page.locator(".chart .curve").count() == 2

    with playing(envs):
        until(page, seen_enough)
        assert figure(page, "rate") > 0
    assert figure(page, "steps") >= max(steps) > min(steps)
    assert figure(page, "games") > 0
    assert "left" in part(page, "left").text_content()


def test_a_name_stays_text(page, envs):
    assert part(page, "name").text_content() == AWKWARD_NAME
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("window.owned") is None


def test_the_close_up_and_its_replay_show_the_envs_own_pixels(page, envs):
    def shows_step(step):
        until(page, lambda: part(page, "caption").text_content().endswith(f"step {step}"))
        np.testing.assert_array_equal(pixels(part(page, "screen")), screens[step])
        layers = [pixels(canvas)[..., 0] for canvas in page.locator(".stack canvas").all()]
        np.testing.assert_array_equal(layers, stacks[step])

    stacks = [envs.reset(seed=3)[0][3]]
    screens = [envs.render()[3]]
    page.get_by_label("Enlarge env 3").click()
    until(page, lambda: "score 0 · lives 5 · step 0" in part(page, "caption").text_content())
    page.get_by_role("button", name="Replay").click()
    page.get_by_text("There is nothing to replay yet").wait_for()
    for action in [1] * 4 + [2] * 8 + [3] * 8:
        stacks.append(envs.step(np.full(4, action))[0][3])
        screens.append(envs.render()[3])
    shows_step(20)

    page.get_by_label("Playback speed").select_option("4")
    page.get_by_role("button", name="Replay").click()
    page.get_by_role("button", name="Play", exact=True).wait_for()
    assert part(page, "position").input_value() == "20"
    part(page, "position").fill("9")
    shows_step(9)
    page.get_by_label("One step back").click()
    shows_step(8)
    page.evaluate("document.activeElement.blur()")
    for key, step in (("ArrowRight", 9), ("ArrowRight", 10), ("Escape", 20), ("ArrowLeft", 19)):
        page.keyboard.press(key)
        shows_step(step)
    page.get_by_role("button", name="Live").click()
    shows_step(20)


def test_an_env_of_a_dead_worker_shows_a_note_and_no_other_picture(page, envs, watched):
    page.get_by_label("Enlarge env 0").click()
    until(page, lambda: pixels(part(page, "screen")).any())
    os.kill(watched.status()["pools"][0]["workers"][1]["pid"], signal.SIGKILL)
    page.get_by_role("article").get_by_text("A worker is down").wait_for()
    page.get_by_label("Enlarge env 2").click()
    page.get_by_text("This env's worker is down").wait_for()
    assert not pixels(part(page, "screen")).any()
    assert (part(page, "caption").text_content(), page.locator(".stack canvas").count()) == ("", 0)


def test_a_restart_is_counted_and_the_pictures_go_on(page, envs):
    with playing(envs):
        restarts = page.locator(".workers tbody td:last-child")
        until(page, lambda: restarts.all_text_contents() == ["never", "1 time"])
        page.get_by_text(
            "The worker of envs 2 to 3 was killed by SIGKILL, and was replaced"
        ).wait_for()
        before = part(page, "caption").text_content()
        until(page, lambda: part(page, "caption").text_content() != before)


def test_a_narrow_page_does_not_overflow_and_a_card_out_of_sight_asks_nothing(page, envs):
    page.set_viewport_size({"width": 360, "height": 200})
    page.evaluate("scrollTo(0, 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def only_figures_lately():
        return [url.rpartition("/live/")[2] for url in page.questions[-3:]] == ["status"] * 3

    assert not only_figures_lately()
    until(page, only_figures_lately)


def test_a_closed_pool_stays_with_its_figures_and_charts(page, envs):
    page.set_viewport_size({"width": 1280, "height": 900})
    steps = envs.stats()["steps"]
    envs.close()
    page.get_by_text("Closed", exact=True).wait_for()
    for _ in range(2):
        until(page, lambda: page.locator(".ended .chart .curve").count() == 2)
        assert (figure(page, "steps"), part(page, "name").text_content()) == (steps, AWKWARD_NAME)
        page.reload()
