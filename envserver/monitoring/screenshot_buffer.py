"""The latest screenshots of one env, within limits on memory and on time."""

from collections import deque

from envserver.monitoring.screenshots import Screenshot

MAX_BUFFER_BYTES = 4 << 20


class ScreenshotBuffer:
    """Screenshots of consecutive steps, numbered in order. The time is always an argument.

    Taking them may use only `time_share` of the worker's time. If an env is too fast for that, the
    buffer does not skip steps, which would make a jerky replay. It fills, pauses until it is within
    its share again, and then starts a new run of steps.
    """

    def __init__(self, length: int, time_share: float, now: float) -> None:
        self.last_requested = now
        self._length, self._time_share = length, time_share
        self._screenshots: deque[Screenshot] = deque()
        self._previous_run: list[Screenshot] = []
        self._bytes = self._count = 0
        self._within_share_at = now
        """When the time spent so far will have come within the share."""
        self._full = self._paused = False
        self._position: object = None
        self._taken_at = self._previous_taken_at = now

    def wants_more(self, now: float) -> bool:
        self._paused = self._paused or (self._full and now < self._within_share_at)
        if self._paused and now >= self._within_share_at:
            self._previous_run, self._paused = self.drain(), False
            self._previous_taken_at = self._taken_at
        return not self._paused

    def advance_to(self, position: object) -> bool:
        """Note how far the env has played, and return whether it has moved since the last call."""
        moved, self._position = position != self._position, position
        return moved

    def add(self, screenshot: Screenshot, now: float, cost: float) -> None:
        """`cost` is the seconds that it took. An unused share is kept for a second at most."""
        self._within_share_at = max(self._within_share_at, now - 1) + cost / self._time_share
        self._screenshots.append({**screenshot, "number": self._count})
        self._taken_at = now
        self._count += 1
        self._bytes += _size(screenshot)
        while len(self._screenshots) > self._length or self._bytes > MAX_BUFFER_BYTES:
            self._bytes -= _size(self._screenshots.popleft())
            self._full = True

    def replay(self) -> list[Screenshot]:
        """The current run of steps, or the run before it while this one is still filling."""
        if self._previous_run and not self._full:
            return self._previous_run
        return list(self._screenshots)

    def replay_age(self, position: object, now: float) -> float | None:
        """How long ago the replay ended, unless it ends where the env is now."""
        if self._previous_run and not self._full:
            return now - self._previous_taken_at
        return None if position == self._position else now - self._taken_at

    def drain(self) -> list[Screenshot]:
        """Remove the current run of steps, and return it."""
        screenshots = list(self._screenshots)
        self._screenshots.clear()
        self._bytes, self._full = 0, False
        return screenshots


def _size(screenshot: Screenshot) -> int:
    return sum(len(each.pixels) for each in (screenshot["picture"], *screenshot.get("stack", ())))
