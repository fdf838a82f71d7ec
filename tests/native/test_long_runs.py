"""The state of an env that has played for long."""

import envserver
from tests.client.runs import digest


def test_a_stream_that_has_come_far_is_saved_as_its_words_and_goes_on_the_same():
    """Making it again from its seed would take a time that grows with the run."""
    options = {"repeat_action_probability": 0.25, "frame_skip": 500, "obs_type": "ram"}
    with (
        envserver.make("Breakout", 1, num_workers=0, **options) as envs,
        envserver.make("Breakout", 1, num_workers=0, **options) as other,
    ):
        envs.reset(seed=0)
        sizes = []
        for _ in range(3):
            snapshot = envs.snapshot()
            sizes.append(len(snapshot._states[0]))
            other.restore(snapshot)
            assert other.snapshot() == snapshot
            for step in range(60):
                assert digest(envs.step([step % 4])) == digest(other.step([step % 4]))
    assert sizes[0] < 624 * 4 < sizes[-1] < 2 * 624 * 4
