"""The clock that deadlines go by. It stands still while this process is suspended.

Every wait in the client reads it several times a second. So a long gap between two readings is time
in which nobody was waiting: the process was stopped, or the learner was busy between two calls.
"""

from time import monotonic

LONGEST_GAP = 0.5
_GAP_COUNTS_AS = 0.1  # not 0, so that a process that is starved of CPU still reaches its deadlines

_last = monotonic(), 0.0
"""The system's time at the last reading, and the seconds left out until then. Threads share it."""


def running_time() -> float:
    global _last
    then, left_out = _last
    now = monotonic()
    if now - then > LONGEST_GAP:
        left_out += now - then - _GAP_COUNTS_AS
    _last = now, left_out
    return now - left_out


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.renew()

    def renew(self) -> None:
        self._at = running_time() + self.seconds

    def left(self) -> float:
        return max(0.0, self._at - running_time())
