"""ale-py's own classes, from the module in which `patch_ale` leaves them as they are."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # that module has no stubs
    from ale_py import Action, ALEInterface, ALEState, ALEVectorInterface, LoggerMode
else:
    from ale_py._ale_py import Action, ALEInterface, ALEState, ALEVectorInterface, LoggerMode

__all__ = ["ALEInterface", "ALEState", "ALEVectorInterface", "Action", "LoggerMode"]
