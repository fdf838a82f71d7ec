"""The pipelines in common use, as data. docs/profiles.md compares them."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from envserver.engines.base import LifeStop
from envserver_client.options.settings import NEXT_STEP, SAME_STEP
from envserver_client.table import PAD_NONE, PAD_REPEAT, PAD_ZEROS


@dataclass(frozen=True)
class Profile:
    defaults: dict[str, Any]
    sticky: dict[str, float]
    """`repeat_action_probability` by the version in the game's id; 0 for those not listed."""

    seeding: Literal["hashed", "direct"]
    fewest_noops: int
    """A game opens with one of `noop_max` counts of no-op frames, from this one up."""
    fire: Literal["two_steps", "frame_before", "frame_after"]
    """How FIRE is pressed in a reset. A single frame takes the place of one no-op."""
    continuation: Literal["noop_step", "opening"]
    """What is played when a game goes on after a lost life."""
    padding: int
    continuation_padding: int

    life_stop: LifeStop
    """With NEVER, a life counts as lost if a whole step leaves fewer, but some."""
    last_picture: Literal["dropped", "kept", "stale", "alone"]
    """The frame that stops a step is dropped, kept, pooled with an older step's, or shown alone."""
    limit_counts: Literal["all_frames", "step_frames", "steps"]
    on_tie: Literal["both", "terminated", "truncated"]
    """The flags of an episode that ends just as the limit is reached."""

    pixel_order: Literal["gray_first", "pool_first", "resize_first"] = "gray_first"
    rows: int | None = None
    """The rows kept of a taller screen."""
    skips_in_ale: bool = False
    """Whether ale-py's env skips the frames. Each no-op is then a whole step."""


def _defaults(mode: str, fire: bool, lives: bool, clip: bool, after: str) -> dict[str, Any]:
    return {
        "autoreset_mode": mode,
        "fire_reset": fire,
        "episodic_life": lives,
        "clip_rewards": clip,
        "after_life_loss": after,
    }


_GYMNASIUM = Profile(
    defaults=_defaults(NEXT_STEP, fire=False, lives=False, clip=False, after="restart"),
    sticky={"v5": 0.25, "v0": 0.25, "": 0.25},
    seeding="hashed",
    fewest_noops=1,
    fire="two_steps",
    continuation="noop_step",
    padding=PAD_REPEAT,
    continuation_padding=PAD_REPEAT,
    life_stop=LifeStop.ANY_DROP,
    last_picture="dropped",
    limit_counts="all_frames",
    on_tie="both",
)
_CLEANRL = replace(
    _GYMNASIUM,
    defaults=_defaults(SAME_STEP, fire=True, lives=True, clip=True, after="continue"),
    sticky={"v5": 0.25, "v0": 0.25},
    life_stop=LifeStop.NEVER,
    last_picture="stale",
    pixel_order="resize_first",
)
_SB3 = replace(
    _CLEANRL,
    padding=PAD_ZEROS,
    continuation_padding=PAD_ZEROS,
    on_tie="terminated",
    pixel_order="pool_first",
)

PROFILES = {
    "gymnasium": _GYMNASIUM,
    "cleanrl": _CLEANRL,
    "sb3": _SB3,
    "sb3_v5": replace(
        _SB3, defaults={**_SB3.defaults, "pooling": "none"}, last_picture="alone", skips_in_ale=True
    ),
    "envpool": Profile(
        defaults=_defaults(NEXT_STEP, fire=True, lives=False, clip=False, after="continue"),
        sticky={},
        seeding="direct",
        fewest_noops=1,
        fire="frame_after",
        continuation="opening",
        padding=PAD_REPEAT,
        continuation_padding=PAD_NONE,
        life_stop=LifeStop.NEVER,
        last_picture="kept",
        limit_counts="steps",
        on_tie="truncated",
        rows=210,
    ),
    "ale": Profile(
        defaults=_defaults(NEXT_STEP, fire=True, lives=False, clip=True, after="restart"),
        sticky={"v5": 0.25, "v0": 0.25},
        seeding="direct",
        fewest_noops=0,
        fire="frame_before",
        continuation="opening",
        padding=PAD_ZEROS,
        continuation_padding=PAD_ZEROS,
        life_stop=LifeStop.DROP_ABOVE_ZERO,
        last_picture="dropped",
        limit_counts="step_frames",
        on_tie="terminated",
    ),
}
