"""What pyproject.toml cannot say: two package roots, and C extensions that may fail to build."""

import hashlib
import os
import sys
import sysconfig
from copy import copy
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("envserver/native")
FRAMES = Path("clients/envserver_client/frames")
OPTIONAL = not os.environ.get("ENVSERVER_REQUIRE_NATIVE")

# The pixel kernel must round as OpenCV does, so no multiply and add may be fused.
FLAGS = ["-O2", "-std=gnu11", "-Wall", "-Wextra", "-ffp-contract=off", "-fvisibility=hidden"]
FLAGS += ["-DNDEBUG"]  # asserts are for the sanitizer build

# The buffer functions have the same form in 3.10, but its headers lack them in the stable ABI.
# Free-threaded Python has no stable ABI. It turns its GIL on when it imports the extensions.
STABLE_ABI = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
FLAGS += ["-DPy_LIMITED_API=0x030b0000"] * STABLE_ABI
# Headers may assume their own runtime (see python/api.h), and those after 3.14 are unchecked.
OLDEST_PYTHON = "cp310" if sys.version_info < (3, 15) else f"cp3{sys.version_info.minor}"

STAMP = '__attribute__((used)) const char source_stamp[] = "envserver sources {}";\n'


class StampedBuild(build_ext):
    """Puts a digest of its sources into each extension, where tests/builds.py looks for it.

    Any change of the digest causes a rebuild. That covers deleted and renamed files, which the
    times of the remaining files would not show.
    """

    def build_extension(self, extension: Extension) -> None:
        digest = hashlib.sha256()
        for path in sorted(map(Path, extension.sources + extension.depends)):
            digest.update(path.name.encode() + b"\0" + path.read_bytes())
        text = STAMP.format(digest.hexdigest())
        stamp = Path(self.build_temp, f"{extension.name}.stamp.c")
        if not stamp.exists() or stamp.read_text() != text:
            stamp.parent.mkdir(parents=True, exist_ok=True)
            stamp.write_text(text)
            Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
        stamped = copy(extension)
        stamped.sources = [*extension.sources, str(stamp)]
        super().build_extension(stamped)

    def copy_extensions_to_source(self) -> None:
        self.force = True  # or a binary built within a second of the last may not replace it
        super().copy_extensions_to_source()


setup(
    packages=[
        *find_packages(include=["envserver", "envserver.*", "envserver_launcher"]),
        *find_packages("clients", include=["envserver_client*"]),
    ],
    package_dir={
        "envserver": "envserver",
        "envserver_launcher": "envserver_launcher",
        "envserver_client": "clients/envserver_client",
    },
    package_data={"": ["py.typed", "*.pyi", "*.json", "static/*", "site/*.py"]},
    include_package_data=False,
    options={"bdist_wheel": {"py_limited_api": OLDEST_PYTHON}} if STABLE_ABI else {},
    cmdclass={"build_ext": StampedBuild},
    ext_modules=[]
    if sys.platform == "win32"
    else [
        Extension(
            "envserver.native._core",
            sources=sorted(map(str, NATIVE.rglob("*.c"))),
            depends=sorted(map(str, [*NATIVE.rglob("*.h"), *FRAMES.glob("*.h")])),
            extra_compile_args=FLAGS,
            optional=OPTIONAL,
            py_limited_api=STABLE_ABI,
        ),
        Extension(
            "envserver_client.frames._stream",
            sources=sorted(map(str, FRAMES.rglob("*.c"))),
            depends=sorted(map(str, FRAMES.rglob("*.h"))),
            extra_compile_args=FLAGS,
            optional=OPTIONAL,
            py_limited_api=STABLE_ABI,
        ),
    ],
)
