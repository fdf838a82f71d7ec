"""Which engine plays a pool."""

from collections.abc import Sequence
from importlib import import_module

from envserver import native
from envserver.engines.base import ConsoleConfig, Engine

# Imported on demand: loading ale-py would slow the start of a native worker.
ENGINES = {
    "native": ("envserver.engines.native", "NativeEngine"),
    "ale": ("envserver.engines.alepy.engine", "AleEngine"),
}
CONSOLE_BYTES = {"native": 200_000, "ale": 1_000_000}
"""A bound on the memory of one console, for the estimate of a pool's."""


def why_not_native() -> str | None:
    """What keeps the native engine from playing, or None."""
    return None if native.AVAILABLE else "envserver was installed without its C extension"


def translation_refused() -> bool:
    """Whether the system refuses the executable memory that translation to machine code needs."""
    from envserver.native import _core

    return _core.translation_refused()


def make_engine(name: str, consoles: Sequence[ConsoleConfig], sticky: float) -> Engine:
    module, attribute = ENGINES[name]
    engine: Engine = getattr(import_module(module), attribute)(consoles, sticky)
    return engine
