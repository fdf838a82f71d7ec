"""The C core's folders include each other in one direction only."""

import posixpath
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[2] / "envserver/native"
SOURCES = {path.relative_to(NATIVE).as_posix(): path.read_text() for path in NATIVE.rglob("*.[ch]")}

# From the top. A file may include those of its own part, and of the parts on later lines.
LAYERS = [
    ["python/"],
    ["pool/"],
    ["state/"],
    ["episode/"],
    ["console/"],
    ["state/pictures"],  # the reset cache packs its pictures as a state does
    ["state/patch"],
    ["state/bytes.h"],
    ["state/little_endian.h"],
    ["translate/", "games/", "painter/"],
    ["board/"],
    ["video/"],
    ["chips/", "cpu_features.h", "../../clients/envserver_client/frames/"],
]
HEIGHTS = {part: -depth for depth, parts in enumerate(LAYERS) for part in parts}

ANALYSIS = "translate/analysis/"
each_back_end = pytest.mark.parametrize(
    "back_end",
    sorted({f"translate/{each.parent.name}/" for each in NATIVE.glob("translate/*/backend.c")}),
)


def include_graph(sources):
    return {
        path: {
            posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            for name in re.findall(r'^#include "(.+)"', text, re.MULTILINE)
        }
        for path, text in sources.items()
    }


def part_of(path):
    return max((part for part in HEIGHTS if path.startswith(part)), key=len)


def forbidden_includes(sources):
    found = [
        (path, name)
        for path, names in include_graph(sources).items()
        for name in names
        if part_of(name) != part_of(path) and HEIGHTS[part_of(name)] >= HEIGHTS[part_of(path)]
    ]
    return found + [
        (path, "Python.h")
        for path, text in sources.items()
        if re.search(r"#\s*include\s*<Python\.h>", text) and not path.startswith("python/")
    ]


def included_by(folder):
    graph = include_graph(SOURCES)
    found, unvisited = set(), [path for path in SOURCES if path.startswith(folder)]
    assert unvisited
    while unvisited:
        new = graph[unvisited.pop()] - found
        found |= new
        unvisited += new
    return found


def test_includes_run_one_way():
    assert forbidden_includes(SOURCES) == []
    TopologicalSorter(include_graph(SOURCES)).prepare()  # raises if headers form a circle


@pytest.mark.parametrize(
    ("path", "added", "found"),
    [
        ("chips/riot.c", '"../games/games.h"', "games/games.h"),
        ("chips/tia.h", '"../video/video.h"', "video/video.h"),
        ("games/games.c", '"../painter/painter.h"', "painter/painter.h"),
        ("console/console.c", "<Python.h>", "Python.h"),
    ],
)
def test_a_planted_include_is_found(path, added, found):
    planted = SOURCES | {path: f"{SOURCES[path]}#include {added}\n"}
    assert (path, found) in forbidden_includes(planted)


def test_the_analysis_knows_no_back_end():
    outside = {path for path in included_by(ANALYSIS) if not path.startswith(ANALYSIS)}
    assert not {path for path in outside if path.startswith("translate/")}
    assert "cpu_features.h" not in outside


@each_back_end
def test_a_back_end_sees_only_the_result_of_the_analysis(back_end):
    included = included_by(back_end)
    assert {path for path in included if path.startswith(ANALYSIS)} == {ANALYSIS + "ir.h"}
    assert "chips/opcodes.h" in SOURCES.keys() - included


@each_back_end
def test_nothing_includes_a_back_end(back_end):
    for path, included in include_graph(SOURCES).items():
        assert path.startswith(back_end) or not any(name.startswith(back_end) for name in included)
