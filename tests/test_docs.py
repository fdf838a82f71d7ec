"""The tutorial runs and prints what it shows, and the manual's links lead somewhere."""

import doctest
import io
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pytest

from tests.daemons import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SHOWN_ADDRESS = "tcp://127.0.0.1:5555"


def steps(markdown):
    """Each block of code as [language, code, output]. A `text` block is the last one's output."""
    found = []
    for language, content in FENCE.findall(markdown):
        if language == "text":
            found[-1][2] += content
        else:
            found.append([language, content, ""])
    return found


def run_python(code, names):
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def run_shell(code):
    program = f'envserver() {{ {shlex.quote(sys.executable)} -m envserver "$@"; }}\n{code}'
    done = subprocess.run(["sh", "-ec", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def matches(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The daemon takes any free port, and its address stands in for the one on the page.
    monkeypatch.setenv("ENVSERVER_PORT", "0")
    names, address = {}, None
    with ExitStack() as cleanup:
        for language, code, shown in steps((ROOT / "docs/tutorial.md").read_text()):
            assert language in ("python", "sh")
            if SHOWN_ADDRESS in code:
                code = code.replace(SHOWN_ADDRESS, address)
            printed = run_python(code, names) if language == "python" else run_shell(code)
            if code.startswith("envserver start"):
                address = printed.strip()
                cleanup.callback(run, "stop", address)
            if address:
                printed = printed.replace(address, SHOWN_ADDRESS)
            assert matches(shown, printed), f"{code}\nprinted\n{printed}\nand not\n{shown}"
        cleanup.pop_all()
    assert run("status", address).returncode != 0, "the tutorial left its daemon running"


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A step's `time`\n```sh\n# comment\n```\n"
        "[a](#a-steps-time) [b](page.md#a-steps-time) [c](#comment) [d](gone.md) [e](page.md#no)"
    )
    assert broken_links(page) == ["#comment", "gone.md", "page.md#no"]
