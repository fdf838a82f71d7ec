"""The real setup.py and the check in conftest.py, on a tree with two tiny extensions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builds import build_problem, build_problems


@pytest.fixture
def tree(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "setup.py", tmp_path)
    for name in (
        "envserver/native/one.c",
        "envserver/native/chips/two.c",
        "envserver/native/chips/two.h",
        "clients/envserver_client/frames/_stream.c",
        "clients/envserver_client/frames/stacks.h",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"int {Path(name).stem};\n")
    return tmp_path


def build(tree):
    command = sys.executable, "setup.py", "build_ext", "--inplace"
    subprocess.run(command, cwd=tree, check=True, capture_output=True)


def problems(tree):
    return build_problems(tree / "envserver", tree / "clients/envserver_client", need_stamp=True)


def test_a_changed_renamed_or_deleted_source_needs_a_build_and_gets_one(tree):
    assert [problem.endswith("is not built.") for problem in problems(tree)] == [True, True]
    build(tree)
    chips = tree / "envserver/native/chips"
    (chips / "two.c").touch()
    assert problems(tree) == []
    for change in (
        lambda: (chips / "two.h").write_text("int other;\n"),
        lambda: (chips / "two.c").rename(chips / "three.c"),
        lambda: (chips / "three.c").unlink(),
    ):
        change()
        (problem,) = problems(tree)
        assert "_core" in problem
        (stale,) = tree.glob("envserver/native/_core*.so")
        os.utime(stale, (0, stale.stat().st_mtime + 3600))  # its time must not keep it in place
        build(tree)
        assert problems(tree) == []


def test_an_extension_without_a_stamp_must_be_newer_than_its_sources(tree):
    module = tree / "envserver/native/_core"
    module.with_suffix(".so").touch()
    assert build_problem(module) is None
    assert "not built from" in build_problem(module, need_stamp=True)
    os.utime(module.with_suffix(".so"), (0, 0))
    assert "not built from" in build_problem(module)
