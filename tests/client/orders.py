"""Holds a call that is disturbed to the results of the same calls, made one after another."""

from contextlib import suppress

from envserver import EnvServerError
from envserver_client.errors import CallOrderError
from tests.client.runs import at_point, ctrl_c, digest


def outcome(call, envs):
    try:
        return digest(call(envs))
    except EnvServerError as error:
        return repr(error)


class Orders:
    """`begin` puts envs into a known state, and `probe` shows all that they are."""

    def __init__(self, envs, calm, begin, probe):
        self._envs, self._calm, self._begin, self._probe = envs, calm, begin, probe

    def _calmly(self, *calls):
        self._begin(self._calm)
        return [outcome(call, self._calm) for call in (*calls, self._probe)]

    def count_points(self, call):
        self._begin(self._calm)
        return at_point(lambda: outcome(call, self._calm), -1, None)[1]

    def check_ctrl_c(self, call, points, unreturned=None):
        """`unreturned` is what the call amounts to if its result is lost, unless it is itself.

        Returns the number of different ends that the interrupts had.
        """
        whole, nothing = self._calmly(call), self._calmly()[-1]
        legal, ends = {nothing, self._calmly(unreturned or call)[-1]}, set()
        for point in points:
            self._begin(self._envs)
            try:
                result = at_point(lambda: outcome(call, self._envs), point, ctrl_c)[0]
            except KeyboardInterrupt:
                ends.add(end := outcome(self._probe, self._envs))
                assert end in legal, point
            else:
                assert [result, outcome(self._probe, self._envs)] == whole, point
        return len(ends)

    def check_handler(self, call, inner, points, may_refuse=True):
        """Returns how many of the handler's calls were refused."""
        result, seen, end = self._calmly(call, inner)
        legal = [[seen, result, end], self._calmly(inner, call)]
        legal += [["refused", *self._calmly(call)]] if may_refuse else []
        refusals = 0
        for point in points:
            self._begin(self._envs)
            seen = []

            def handler(seen=seen):
                text = outcome(inner, self._envs)
                seen.append("refused" if "middle of another call" in text else text)

            result = at_point(lambda: outcome(call, self._envs), point, handler)[0]
            if seen:
                assert [*seen, result, outcome(self._probe, self._envs)] in legal, point
                refusals += seen == ["refused"]
        return refusals


def drain(receive):
    """Every result that is waiting."""
    results = []
    with suppress(CallOrderError):
        while True:
            results.append(receive())
    return results
