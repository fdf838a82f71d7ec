"""The C core. It is optional at build time, so check `AVAILABLE` before importing `_core`."""

from importlib.util import find_spec

AVAILABLE = find_spec("envserver.native._core") is not None
