"""Checks that sanitize.sh tests the build that it means to. Only that script collects this file."""

import ctypes
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from envserver.native import _core
from envserver_client.frames import _stream
from envserver_client.frames import stacks as frames


@pytest.mark.parametrize("module", [_core, _stream])
def test_the_imported_module_is_the_sanitized_one(module):
    path = Path(module.__file__).resolve()
    assert path.is_relative_to(Path(__file__).resolve().parents[2])
    assert b"__asan_report_load" in path.read_bytes()
    assert b"__ubsan_handle" in path.read_bytes()


def test_the_client_uses_its_compiled_decoder():
    assert frames._COMPILED


def test_a_broken_invariant_stops_the_process():
    zero_width = (
        f"import ctypes; ctypes.CDLL({_core.__file__!r}).painter_new(0, None, None, 1, 0, 1)"
    )
    child = subprocess.run([sys.executable, "-c", zero_width], capture_output=True, text=True)
    assert child.returncode == -signal.SIGABRT
    assert "Assertion `format.width >= 1" in child.stderr


def test_the_sanitizer_sees_inside_the_arena():
    core, is_poisoned = ctypes.CDLL(_core.__file__), ctypes.CDLL(None).__asan_address_is_poisoned
    # More than enough room for a LineCache, which begins with its arena's `bytes` and `used`.
    cache = (ctypes.c_size_t * 4096)()
    core.line_cache_open.restype = ctypes.c_bool
    assert core.line_cache_open(cache, ctypes.c_size_t(1 << 16), ctypes.c_size_t(1), False)
    first_record, red_zone, unused = cache[0], cache[0] + cache[1] - 1, cache[0] + cache[1]
    assert not is_poisoned(ctypes.c_void_p(first_record))
    assert is_poisoned(ctypes.c_void_p(red_zone))
    assert is_poisoned(ctypes.c_void_p(unused))
    core.line_cache_close(cache)
