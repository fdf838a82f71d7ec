"""The optional parts of an installation."""

from importlib.util import find_spec

from envserver_client.errors import ArgumentError

_MODULES = {"dashboard": ("aiohttp", "prometheus_client"), "video": ("av",)}


def require_extra(extra: str, feature: str) -> None:
    """Raise unless an extra is installed. Nothing is imported."""
    for module in _MODULES[extra]:
        if find_spec(module) is None:
            raise ArgumentError(
                f"{feature} needs {module}, from the extra {extra!r}. "
                f"Run `pip install '.[{extra}]'` in envserver's folder."
            )
