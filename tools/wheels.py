"""Builds the source archives, and Linux wheels of the server and the client, into dist/.

Zig's C compiler links against any version of glibc and for any processor, so this needs no
container. The extensions use only Python's stable ABI, so one wheel serves every version.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from argparse import ArgumentParser
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROCESSORS = ("x86_64", "aarch64")
GLIBC = "2.17"

# Zig would link in simple versions of these. A name with a version can only be glibc's own.
_FROM_GLIBC = ("memcpy", "memmove", "memset", "memcmp", "bcmp")
_OLDEST_VERSION = {"x86_64": "2.2.5", "aarch64": "2.17"}


def build(source: Path, kind: str, into: Path, **variables: str) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "build", "--quiet", f"--{kind}", "-o", folder, str(source)]
        subprocess.run(command, check=True, env={**os.environ, **variables})
        (built,) = Path(folder).iterdir()
        (into / built.name).write_bytes(built.read_bytes())
    return into / built.name


def build_wheel(archive: Path, processor: str, into: Path) -> Path:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
        (source,) = folder.iterdir()
        target = f"{processor}-linux-gnu.{GLIBC}"
        compiler = [sys.executable, "-m", "ziglang", "cc", "-target", target]
        tag = f"manylinux_{GLIBC.replace('.', '_')}_{processor}"
        (folder / "tag.cfg").write_text(f"[bdist_wheel]\nplat_name = {tag}\n")
        flags = ["-O2", "-g0", "-fomit-frame-pointer", "-include", _glibc_names(folder, processor)]
        return build(
            source,
            "wheel",
            into,
            CC=shlex.join(compiler),
            CFLAGS=shlex.join([*flags, "-I", _python_headers(folder, processor)]),
            LDSHARED=shlex.join([*compiler, "-shared", "-s"]),
            DIST_EXTRA_CONFIG=str(folder / "tag.cfg"),
            ENVSERVER_REQUIRE_NATIVE="1",
        )


def _glibc_names(folder: Path, processor: str) -> str:
    versions = dict.fromkeys(_FROM_GLIBC, _OLDEST_VERSION[processor])
    if processor == "x86_64":
        versions["memcpy"] = "2.14"
    lines = (f'__asm__(".symver {name},{name}@GLIBC_{each}");\n' for name, each in versions.items())
    (header := folder / "glibc_names.h").write_text("".join(lines))
    return str(header)


def _python_headers(folder: Path, processor: str) -> str:
    """Debian keeps a pyconfig.h for each processor. The stable ABI's part of it is the same."""
    relative = Path(f"python{sysconfig.get_python_version()}", "pyconfig.h")
    own = Path("/usr/include", sysconfig.get_config_var("MULTIARCH") or "", relative)
    link = folder / "include" / f"{processor}-linux-gnu" / relative
    link.parent.mkdir(parents=True)
    link.symlink_to(own)
    return str(folder / "include")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--processors", nargs="+", choices=PROCESSORS, default=PROCESSORS)
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    parser.add_argument("--server-only", action="store_true")
    options = parser.parse_args()
    if sys.version_info < (3, 11):
        parser.error("building needs Python 3.11 or later, though the wheels run on 3.10")
    options.output.mkdir(parents=True, exist_ok=True)
    for project in [ROOT] if options.server_only else [ROOT, ROOT / "clients"]:
        print(archive := build(project, "sdist", options.output))
        for processor in options.processors:
            print(build_wheel(archive, processor, options.output))


if __name__ == "__main__":
    main()
