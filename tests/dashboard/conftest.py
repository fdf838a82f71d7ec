import shutil

import pytest

from tests.daemons import Daemon


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A daemon with a dashboard, at `url`, and with no runs in its history."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        with Daemon("--dashboard") as daemon:
            daemon.url = daemon.status()["dashboard"]
            yield daemon


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with playwright.chromium.launch(executable_path=chromium, args=flags) as launched:
            yield launched


@pytest.fixture
def open_page(browser, watched):
    pages, problems = [], []

    def open_page(url=watched.url, **options):
        pages.append(
            page := browser.new_page(**{"viewport": {"width": 1280, "height": 1100}, **options})
        )
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems
