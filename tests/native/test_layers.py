"""The C core's files depend on each other in one direction only.

A module is a `.c` file and the header of the same name. It uses another if it mentions a function
that the other defines, inline functions included. The sources are read as text, which clang-format
keeps regular enough: a definition starts in the first column.
"""

import posixpath
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[2] / "envserver/native"
SOURCES = {path.relative_to(NATIVE).as_posix(): path.read_text() for path in NATIVE.rglob("*.[ch]")}

COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
ATTRIBUTE = re.compile(r"__attribute__\(\((?:[^()]|\([^()]*\))*\)\)")
FUNCTION = re.compile(r"^(?!typedef)(\w[\w \n*]*?[ \n*])(\w+)\([^;{}]*\)\s*([;{])", re.MULTILINE)
NAME_BUT_NOT_FIELD = re.compile(r"(?<![\w.])(?<!->)\w+")

ANALYSIS = "translate/analysis/"
each_back_end = pytest.mark.parametrize(
    "back_end", ["translate/x64/", "translate/a64/", "translate/portable/"]
)


def module_of(path):
    return path[: -len(".c")]


def code_of(text):
    return ATTRIBUTE.sub("", COMMENT_OR_STRING.sub("", text))


def functions_in(text, ending):
    """The name of each function defined (`{`) or declared (`;`), and whether it is static."""
    found = FUNCTION.findall(code_of(text))
    return {name: "static" in before.split() for before, name, end in found if end == ending}


def include_graph(sources):
    return {
        path: {
            posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            for name in re.findall(r'^#include "(.+)"', text, re.MULTILINE)
        }
        for path, text in sources.items()
    }


def reachable(graph, start):
    found, unvisited = set(), [start]
    while unvisited:
        new = graph[unvisited.pop()] - found
        found |= new
        unvisited += new
    return found


def call_graph(sources):
    includes = include_graph(sources)
    defined = {path: functions_in(text, "{") for path, text in sources.items()}
    declared = {path: functions_in(text, ";") for path, text in sources.items()}
    exported = {
        name: path
        for path, functions in defined.items()
        for name, static in functions.items()
        if path.endswith(".c") and not static
    }
    graph = {module_of(path): set() for path in sources}
    for path, text in sources.items():
        homes = {}
        for visible in [*reachable(includes, path), path]:
            homes |= {name: exported[name] for name in declared[visible] if name in exported}
            homes |= dict.fromkeys(defined[visible], visible)
        code = code_of(text)
        # A function's own prototype is not a use of it.
        code = FUNCTION.sub(lambda match: "" if match[3] == ";" else match[0], code)
        used = {homes[name] for name in NAME_BUT_NOT_FIELD.findall(code) if name in homes}
        graph[module_of(path)] |= {module_of(home) for home in used} - {module_of(path)}
    return graph


def circle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def included_by(folder):
    includes = include_graph(SOURCES)
    paths = [path for path in SOURCES if path.startswith(folder)]
    assert paths
    return set().union(*(reachable(includes, path) for path in paths))


def test_no_headers_include_each_other_in_a_circle():
    assert circle_in(include_graph(SOURCES)) is None


def test_no_modules_call_each_other_in_a_circle():
    assert circle_in(call_graph(SOURCES)) is None


def test_the_definition_of_every_declared_function_is_found():
    declared = {name for text in SOURCES.values() for name in functions_in(text, ";")}
    defined = {name for text in SOURCES.values() for name in functions_in(text, "{")}
    assert "board_read" in declared
    assert declared <= defined


@pytest.mark.parametrize(
    ("path", "added"),
    [
        ("chips/board.c", '#include "interpreter.h"\nvoid f(Board *b) {\n    cpu_run(b);\n}'),
        ("chips/riot.c", '#include "address.h"\n#include "board.h"\nvoid *f = board_running;'),
        ("chips/riot.h", "void cpu_run(void *);\nstatic inline void f(void) {\n    cpu_run(0);\n}"),
    ],
    ids=["a call", "an inline function's address", "a call from an inline function"],
)
def test_a_planted_circle_is_found(path, added):
    assert module_of(path) in circle_in(call_graph(SOURCES | {path: SOURCES[path] + added}))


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
