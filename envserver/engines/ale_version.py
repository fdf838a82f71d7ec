"""Which versions of ale-py envserver can run beside. The native engine needs only its ROMs."""

from functools import cache
from importlib.metadata import version

from envserver_client.errors import EnvServerError

REFERENCE = "0.12.1"
"""The version whose bytes both engines give."""


@cache
def installed() -> str:
    return version("ale-py")


def require_reference(purpose: str) -> None:
    """Other versions save their states in another way, and play some games differently."""
    if installed() != REFERENCE:
        raise EnvServerError(
            f"{purpose} needs ale-py {REFERENCE}, and {installed()} is installed. "
            f"Run `pip install ale-py=={REFERENCE}`."
        )
