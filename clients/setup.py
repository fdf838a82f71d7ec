"""What pyproject.toml cannot say: a C extension that may fail to build, and where files go."""

import os
import sys
import sysconfig
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.install_lib import install_lib

# The server's setup.py gives the reasons.
STABLE_ABI = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
OLDEST_PYTHON = "cp310" if sys.version_info < (3, 15) else f"cp3{sys.version_info.minor}"

stream = Extension(
    "envserver_client.frames._stream",
    sorted(glob("envserver_client/frames/*.c")),
    extra_compile_args=["-DNDEBUG"] + ["-DPy_LIMITED_API=0x030b0000"] * STABLE_ABI,
    optional=not os.environ.get("ENVSERVER_REQUIRE_NATIVE"),
    py_limited_api=STABLE_ABI,
)


class InstallApart(install_lib):
    """Shares no file with the distribution envserver. loader.py says why."""

    def install(self) -> list[str]:
        site = Path(self.install_dir)
        files = self.copy_tree(self.build_dir, str(site / "envserver-client"))
        self.copy_file("loader.py", str(site / "envserver_client.py"))
        (site / "envserver_client.pth").write_text("envserver-client\n")  # for type checkers
        return files


setup(
    cmdclass={"install_lib": InstallApart},
    # It is GNU C. On Windows, NumPy does its work.
    ext_modules=[] if sys.platform == "win32" else [stream],
    options={"bdist_wheel": {"py_limited_api": OLDEST_PYTHON}} if STABLE_ABI else {},
)
