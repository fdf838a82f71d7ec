"""Whether the two C extensions were built from the sources beside them.

setup.py stamps each with a digest of its sources. As a script, which the Makefile runs, this exits
with 1 unless both stamps are current.
"""

import hashlib
import re
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path


def build_problems(server, client, need_stamp=False):
    """A sentence for each extension that must be built again, given the two packages' folders."""
    shared = sorted(client.glob("frames/*.h"))
    problems = (
        build_problem(server / "native/_core", need_stamp, shared),
        build_problem(client / "frames/_stream", need_stamp),
    )
    return [problem for problem in problems if problem]


def build_problem(module, need_stamp=False, shared=()):
    candidates = (module.with_name(module.name + suffix) for suffix in EXTENSION_SUFFIXES)
    binary = next((path for path in candidates if path.exists()), None)
    if binary is None:
        return f"{module} is not built."
    sources = [*shared, *sorted(module.parent.rglob("*.[ch]"))]
    if stamp := re.search(rb"envserver sources ([0-9a-f]{64})", binary.read_bytes()):
        current = stamp[1].decode() == digest_of(sources)
    else:  # built without setup.py, as the sanitizer build is
        newest = max(path.stat().st_mtime for path in sources)
        current = not need_stamp and binary.stat().st_mtime >= newest
    return None if current else f"{binary} was not built from the present sources."


def digest_of(sources):
    digest = hashlib.sha256()
    for path in sources:
        digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


if __name__ == "__main__":
    root = Path(__file__).parents[1]
    sys.exit(bool(build_problems(root / "envserver", root / "clients/envserver_client", True)))
