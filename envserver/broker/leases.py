"""Leases: a pool is freed when its client stops renewing it. The time is always an argument."""


class Leases:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._renewed: dict[str, float] = {}
        """When each lease was last granted or renewed, by the token of its pool."""

    def grant(self, token: str, now: float) -> None:
        self._renewed[token] = now

    def renew(self, token: str, now: float) -> bool:
        """Start the lease again. Returns False, and grants nothing, if there is no such lease."""
        if token not in self._renewed:
            return False
        self._renewed[token] = now
        return True

    def postpone(self, seconds: float, now: float) -> None:
        """The broker has not run for this long, and so could not have read a renewal."""
        self._renewed = {token: min(then + seconds, now) for token, then in self._renewed.items()}

    def release(self, token: str) -> None:
        del self._renewed[token]

    def expired(self, now: float) -> list[str]:
        """The tokens whose leases have run out. They are listed until they are released."""
        return [token for token, then in self._renewed.items() if now - then > self._seconds]
