"""What pyproject.toml cannot say: a C extension that may fail to build."""

import os
import sys
from glob import glob

from setuptools import Extension, setup

# The server's setup.py gives the reasons.
STABLE_ABI = sys.version_info >= (3, 11)
OLDEST_PYTHON = "cp310" if sys.version_info < (3, 15) else f"cp3{sys.version_info.minor}"

stream = Extension(
    "envserver_client.frames._stream",
    sorted(glob("envserver_client/frames/*.c")),
    extra_compile_args=["-DNDEBUG"] + ["-DPy_LIMITED_API=0x030b0000"] * STABLE_ABI,
    optional=not os.environ.get("ENVSERVER_REQUIRE_NATIVE"),
    py_limited_api=STABLE_ABI,
)

setup(
    # It is GNU C with POSIX threads. On Windows, NumPy does its work.
    ext_modules=[] if sys.platform == "win32" else [stream],
    options={"bdist_wheel": {"py_limited_api": OLDEST_PYTHON}} if STABLE_ABI else {},
)
