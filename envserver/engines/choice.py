"""Which engine plays a pool."""

from collections.abc import Iterable, Sequence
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


def why_not_native(cartridges: Iterable[tuple[str, bytes, int | None, int | None]]) -> str | None:
    """What keeps the native engine from these (name, ROM, mode, difficulty), or None."""
    if not native.AVAILABLE:
        return "envserver was installed without its C extension"
    from envserver.engines.verified import unverified_reason

    for name, rom, mode, difficulty in cartridges:
        if reason := unverified_reason(rom, mode, difficulty):
            return f"{name}: {reason}"
    return None


def translation_refused() -> bool:
    """Whether the native engine must interpret, because the system refuses executable memory."""
    from envserver.native import _core

    return _core.translation_refused()


def make_engine(name: str, consoles: Sequence[ConsoleConfig], sticky: float) -> Engine:
    module, attribute = ENGINES[name]
    engine: Engine = getattr(import_module(module), attribute)(consoles, sticky)
    return engine
