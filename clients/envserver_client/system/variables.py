"""A warning for environment variables that look like ours and are not."""

import logging
import os
from functools import cache

from envserver_client.errors import nearest

_PREFIX = "ENVSERVER_"
NAMES = (
    *("ADDRESS", "KEY", "PORTABLE", "NO_TRANSLATOR", "NO_LINE_CACHE", "REQUIRE_NATIVE", "CONFIG"),
    *("HOST", "PORT", "STRICT_PORT", "LEASE", "KEYS", "INSECURE", "ALLOW_PICKLE", "LOG_FILE"),
    *("MAX_WORKERS", "MAX_CLIENT_WORKERS", "MAX_POOL_MEMORY", "PIN_WORKERS"),
    *("DASHBOARD", "DASHBOARD_HOST", "DASHBOARD_PORT", "DASHBOARD_TOKEN"),
)
_FROM_KUBERNETES = ("SERVICE_", "PORT_")  # it sets these for a service that is named envserver


def unknown_variables() -> list[str]:
    """A sentence about each."""
    names = [name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX)]
    return [
        f"{_PREFIX + name!r} is ignored, since envserver has no such variable."
        + nearest(name, NAMES, 0.6).replace("'", f"'{_PREFIX}", 1)
        for name in names
        if name not in NAMES and not name.startswith(_FROM_KUBERNETES)
    ]


@cache
def warn_once(text: str) -> None:
    logging.getLogger("envserver").warning("%s", text)
