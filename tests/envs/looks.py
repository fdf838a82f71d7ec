"""Frame formats for property tests."""

from hypothesis import strategies as st

from envserver.atari.pixels import FrameFormat

ORDERS = ["gray_first", "pool_first", "resize_first"]


def _sides(whole):
    """Any side, and those that OpenCV treats specially: divisors, and the picture's own."""
    special = [side for total in whole for side in range(1, total + 1) if total % side == 0]
    return st.integers(1, 300) | st.sampled_from([64, 84, 1024]) | st.sampled_from(special)


LOOKS = st.builds(
    FrameFormat,
    colour=st.booleans(),
    size=st.none()
    | st.sampled_from([(80, 105), (80, 125), (84, 84), (64, 64)])
    | st.tuples(_sides([160]), _sides([210, 250])),
    pooling=st.sampled_from(["max", "mean", "none"]),
    order=st.sampled_from(ORDERS),
    rows=st.sampled_from([None, 210]),
    interpolation=st.sampled_from(["area", "linear"]),
)
