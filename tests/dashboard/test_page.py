"""The page, in real headless Chromium."""

import base64
import os
import shutil
import signal

import cv2
import numpy as np
import pytest

import envserver
from tests.daemons import wait_until
from tests.watching import AWKWARD_NAME, playing

pytestmark = pytest.mark.heavy

PICTURE = "c => c.toDataURL()"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with playwright.chromium.launch(executable_path=chromium, args=flags) as launched:
            yield launched


@pytest.fixture(scope="module")
def page(browser, watched):
    with browser.new_page(viewport={"width": 1280, "height": 900}) as page:
        page.problems, page.questions = [], []
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("console", lambda line: line.type == "error" and page.problems.append(line.text))
        page.on("request", lambda r: r.url.startswith(watched.url) or page.problems.append(r.url))
        page.on("websocket", lambda s: s.on("framesent", lambda _: page.questions.append(s.url)))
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


def part(page, name):
    return page.locator(f".pool [data-part={name}]").first


def figure(page, name):
    return int(part(page, name).text_content().replace(",", ""))


def pixels(canvas):
    png = base64.b64decode(canvas.evaluate(PICTURE).partition(",")[2])
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def until(page, condition):
    """Playwright hears of events only while it is called."""
    wait_until(lambda: page.wait_for_timeout(150) or condition(), 60)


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

    envs.reset(seed=3)
    screens = [envs.render()[3]]
    page.get_by_label("Enlarge env 3").click()
    until(page, lambda: "score 0 · lives 5 · step 0" in part(page, "caption").text_content())
    for action in [1] * 4 + [2] * 8 + [3] * 8:
        obs, *_ = envs.step(np.full(4, action))
        screens.append(envs.render()[3])
    shows_step(20)
    layers = [pixels(canvas)[..., 0] for canvas in page.locator(".stack canvas").all()]
    np.testing.assert_array_equal(layers, obs[3])

    page.get_by_label("Playback speed").select_option("4")
    page.get_by_role("button", name="Replay").click()
    page.get_by_role("button", name="Play", exact=True).wait_for()
    assert part(page, "position").input_value() == "20"
    part(page, "position").fill("9")
    shows_step(9)
    page.get_by_role("button", name="Live").click()
    shows_step(20)


def test_a_restart_is_counted_and_the_pictures_go_on(page, envs, watched):
    os.kill(watched.status()["pools"][0]["workers"][1]["pid"], signal.SIGKILL)
    with playing(envs):
        restarts = page.locator("tbody td:last-child")
        until(page, lambda: restarts.all_text_contents() == ["0", "1"])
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


def test_a_closed_pool_leaves_the_page(page, envs):
    envs.close()
    page.get_by_text("No pools yet").wait_for()
    assert page.locator(".pool").count() == 0
