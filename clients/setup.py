"""What pyproject.toml cannot say: a C extension that may fail to build."""

import os
import sys
from glob import glob

from setuptools import Extension, setup

STABLE_ABI = sys.version_info >= (3, 11)  # the server's setup.py gives the reason

stream = Extension(
    "envserver_client.protocol._stream",
    sorted(glob("envserver_client/protocol/*.c")),
    extra_compile_args=["-DNDEBUG"] + ["-DPy_LIMITED_API=0x030b0000"] * STABLE_ABI,
    optional=not os.environ.get("ENVSERVER_REQUIRE_NATIVE"),
    py_limited_api=STABLE_ABI,
)

setup(
    # It is GNU C with POSIX threads. On Windows, NumPy does its work.
    ext_modules=[] if sys.platform == "win32" else [stream],
    options={"bdist_wheel": {"py_limited_api": "cp310"}} if STABLE_ABI else {},
)
