"""Finding and comparing runs on the page, and what it says of those that have stopped."""

import asyncio
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import envserver
from tests.daemons import Daemon, unused_port
from tests.dashboard.firefox import run_in_firefox
from tests.dashboard.histories import fill_history, name_of
from tests.dashboard.pages import part, pixels, until
from tests.watching import playing

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def lab(watched):
    """It has 61 ended runs. The scores of the first lie between -20.32 and -20.2."""
    fill_history(60, lambda number, share: number * share if number else 0.12 * share - 20.32)
    with Daemon("--dashboard") as daemon:
        daemon.url = daemon.status()["dashboard"]
        yield daemon


def listed(page):
    return page.locator(".ended h2").all_text_contents()


def shows(page, numbers):
    until(page, lambda: listed(page) == list(map(name_of, numbers)))


def test_all_runs_can_be_searched_filtered_and_sorted_and_a_reload_keeps_that(open_page, lab):
    page = open_page(lab.url)
    shows(page, range(59, 39, -1))
    page.get_by_text("Show older runs").click()
    shows(page, range(59, 19, -1))
    page.get_by_label("Search the ended runs").fill("3E-4  Grace")
    shows(page, [52, 37, 22, 7])
    page.get_by_label("Game", exact=True).select_option("Pong")
    page.get_by_label("Order").select_option("oldest")
    shows(page, [7, 37])
    page.reload()
    shows(page, [7, 37])
    page.get_by_label("Ending").select_option("failed")
    page.get_by_text("No run fits this search.").wait_for()
    page.goto(lab.url + "#owner=ada&reason=failed&sort=score")
    shows(page, [54, 33, 12])
    assert page.get_by_label("Owner").input_value() == "ada"


def test_a_link_opens_any_run_whose_axis_is_true_and_whose_download_has_its_name(open_page, lab):
    page = open_page(f"{lab.url}#run-{0:016x}")
    levels = page.locator(".scores .level")
    until(page, levels.count)
    assert part(page, "name").text_content() == name_of(0)
    assert (
        levels.all_text_contents()
        == ["-20.35", "-20.3", "-20.25", "-20.2", "-20.15"][: levels.count()]
    )
    with page.expect_download() as download:
        part(page, "csv").click()
    assert download.value.suggested_filename.startswith("ppo-lr-1e-4-seed-0-")
    open_page(lab.url + "#run-abc").get_by_text("no longer kept").wait_for()


@pytest.mark.parametrize("width", [1280, 360])
def test_chosen_runs_share_a_chart_against_steps_or_time(open_page, lab, width):
    page = open_page(lab.url, viewport={"width": width, "height": 900})
    for number in (58, 2):
        page.get_by_label("Search the ended runs").fill(f"{number:016x}")
        page.get_by_label(f"Compare {name_of(number)}", exact=True).click()
    page.reload()
    ends = page.locator(".compare circle")

    def places(axis):
        return ends.evaluate_all(f"all => all.map(each => each.c{axis}.baseVal.value)")

    until(page, lambda: ends.count() == 2)
    assert page.locator(".legend b").all_text_contents() == [name_of(58), name_of(2)]
    assert places("x")[0] > places("x")[1]
    assert places("y")[0] < places("y")[1]
    page.get_by_label("Horizontal axis").select_option("time")
    assert places("x")[0] == pytest.approx(places("x")[1])
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.get_by_label(f"Remove {name_of(58)} from").click()
    assert ends.count() == 1


def test_a_search_with_the_daemon_out_of_reach_says_so(open_page, lab):
    page = open_page(lab.url)
    shows(page, range(59, 39, -1))
    page.route(re.compile("/ended/"), lambda route: route.abort())
    page.get_by_text("Show older runs").click()
    page.get_by_text("this list is out of date").wait_for()
    page.unroute_all()
    shows(page, range(59, 19, -1))


def test_a_run_that_stops_stepping_says_so_and_folds_when_it_ends(open_page, watched):
    with envserver.connect(watched.address, "Pong", name="busy") as busy:
        busy.reset()
        with envserver.connect(watched.address, "Pong", name="stuck") as stuck, playing(busy):
            stuck.reset()
            stuck.step([0])
            page = open_page()
            card = page.locator(".pool", has_text="stuck")
            card.get_by_text(re.compile(r"No step for \d+ s")).wait_for()
            assert card.locator("[data-part=rate]").text_content() == "0"
            running, stopped = page.locator(".index [data-part=rate]").all_text_contents()
            assert running.endswith("steps/s")
            assert stopped.startswith("No step for")
        card.get_by_text("Closed", exact=True).wait_for()
        assert card.locator("[data-part=details]").is_hidden()


def test_a_replay_ends_at_the_picture_or_says_how_old_it_is(open_page, watched):
    with envserver.connect(watched.address, "Alien") as envs:
        envs.reset(seed=0)
        page = open_page()
        page.wait_for_selector(".stack canvas")
        for steps in (9, 3000):
            for _ in range(steps):
                envs.step(envs.action_space.sample())
            until(page, lambda: np.array_equal(pixels(part(page, "screen")), envs.render()[0]))
            page.wait_for_timeout(700)
            shown = int(part(page, "caption").text_content().split()[-1].replace(",", ""))
            page.get_by_label("One step back").first.click()
            page.wait_for_selector(".replaying")
            is_old = "not of the latest steps" in part(page, "note").text_content()
            assert (
                is_old
                == (steps > 9)
                != part(page, "caption").text_content().endswith(f"step {shown - 1}")
            )
            page.get_by_role("button", name="Live").first.click()
        page.get_by_label("Pictures").select_option("0")
        page.wait_for_timeout(3200)
        envs.step([0])
        page.get_by_role("button", name="Replay").first.click()
        page.get_by_text("only while pictures are on").wait_for()


def test_a_run_is_paused_after_a_restart_and_then_has_its_real_ending(open_page):
    flags = "--port", unused_port(), "--max-workers", 1, "--lease", 5, "--dashboard"
    with Daemon(*flags) as first:
        envs = envserver.connect(first.address, "Pong", name="survivor")
    with Daemon(*flags) as second:
        page = open_page(second.status()["dashboard"])
        card = page.locator(".pool", has_text="survivor")
        card.get_by_text("Paused", exact=True).wait_for()
        with suppress(ValueError), envs:
            raise ValueError("x" * 600)
        card.get_by_text("Failed", exact=True).wait_for()
        assert card.locator(".error").text_content().endswith("xx…")


def test_a_pool_on_two_daemons_shows_each_ones_envs(open_page, watched, lab):
    with envserver.connect([lab.address, watched.address], "Pong", 4, num_workers=2) as envs:
        envs.reset(seed=0)
        page = open_page()
        until(page, lambda: pixels(part(page, "screen")).any())
        assert page.locator(".tiles [data-part=env]").all_text_contents() == ["#2", "#3"]
        assert np.array_equal(pixels(part(page, "screen")), envs.render()[2])


@contextmanager
def tls_proxy(folder, port):
    pem = folder / "proxy.pem"
    made = (
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=proxy",
        "-keyout",
        pem,
        "-out",
        pem,
    )
    subprocess.run(["openssl", "req", *made], check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)

    async def pipe(source, sink):
        with suppress(OSError):
            while data := await source.read(1 << 16):
                sink.write(data)
        sink.close()

    async def serve(reader, writer):
        behind = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, behind[1]), pipe(behind[0], writer))

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    starting = asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
    server = asyncio.run_coroutine_threadsafe(starting, loop).result()
    yield server.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(server.close)


def test_behind_a_tls_proxy(open_page, lab, tmp_path):
    port, query = re.search(r":(\d+)(/.*)", lab.url).groups()
    with tls_proxy(tmp_path, int(port)) as front, envserver.connect(lab.address, "Pong") as envs:
        envs.reset(seed=0)
        page = open_page(f"https://127.0.0.1:{front}{query}", ignore_https_errors=True)
        until(page, lambda: np.array_equal(pixels(part(page, "screen")), envs.render()[0]))
        until(page, lambda: len(listed(page)) == 20)


IN_FIREFOX = """
const all = (selector) => [...document.querySelectorAll(selector)];
const until = async (holds) => { while (!holds()) await new Promise((go) => setTimeout(go, 50)); };
await until(() => all(".stack canvas").length && all(".compare .curve").length === 2);
const words = all("[type=search]")[0];
words.value = "3e-4 grace";
words.dispatchEvent(new Event("input"));
await until(() => all(".ended").length === 4);
const screen = all(".screen")[0].getContext("2d").getImageData(0, 0, 160, 210).data;
return [all(".ended h2")[0].textContent, screen.reduce((sum, byte) => sum + byte)];
"""


def test_in_firefox(lab, tmp_path):
    with envserver.connect(lab.address, "Pong") as envs:
        envs.reset(seed=0)
        seen, errors = run_in_firefox(tmp_path, f"{lab.url}#compare={2:016x},{4:016x}", IN_FIREFOX)
        assert seen == [name_of(52), envs.render()[0].sum() + 255 * 160 * 210]
    assert not errors
