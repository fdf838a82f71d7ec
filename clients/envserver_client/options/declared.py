"""Every option of `make` and `connect`, once: its type, its meaning and its check.

Type checkers and editors read the classes. The checks and the text of `help()` are made from them.
An option is annotated with its type, its meaning and, unless it is a bool or a literal, its check.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from inspect import cleandoc
from os import PathLike
from textwrap import fill, indent
from typing import Annotated, Any, Literal, TypedDict, TypeVar, get_args

from envserver_client import limits
from envserver_client.options import settings as s
from envserver_client.options.settings import Check, flag, one_of, real, text, whole
from envserver_client.transport.keys import ClientKey

Function = TypeVar("Function", bound=Callable[..., Any])
Engine = Literal["auto", "native", "ale"]
PerEnv = int | Sequence[int | None] | None


class EngineOption(TypedDict, total=False):
    """Which emulator plays."""

    engine: Annotated[
        Engine,
        "The emulator. The default, auto, is the native engine wherever it can run.",
    ]


class LookOptions(TypedDict, total=False):
    """What the observations look like."""

    frame_stack: Annotated[
        int | None,
        "The number of frames in an observation. For Atari the default is 4.",
        whole(1, limits.FRAME_STACK),
    ]
    screen_size: Annotated[
        int | Sequence[int] | None,
        "The size of a frame: one side of a square, (width, height), or None for the unscaled "
        "screen. The default is 84.",
        s.width_and_height,
    ]
    interpolation: Annotated[
        Literal["area", "linear"], "How frames are resized. The default is area."
    ]
    obs_type: Annotated[
        Literal["grayscale", "rgb", "ram"], "What a frame shows. The default is grayscale."
    ]
    pooling: Annotated[
        Literal["max", "mean", "none"],
        "How the last two frames of a step are combined. The default is max.",
    ]


class RamOption(TypedDict, total=False):
    """The one extra info that EnvPool has too."""

    info_ram: Annotated[bool, "Whether to add the console's RAM to the infos, as ram."]


class InfoOptions(RamOption, total=False):
    """What is added to the infos."""

    info_rgb: Annotated[bool, "Whether to add the unprocessed colour frame to the infos, as rgb."]
    ram_labels: Annotated[
        Mapping[str, int] | None,
        "RAM addresses whose bytes are added to the infos under your own names.",
        s.ram_labels,
    ]


class EnvOptions(EngineOption, LookOptions, InfoOptions, total=False):
    """The options that decide what the envs do."""

    profile: Annotated[
        Literal["gymnasium", "sb3", "sb3_v5", "cleanrl", "envpool", "ale"],
        "The library whose preprocessing to reproduce. The default is gymnasium.",
    ]
    autoreset_mode: Annotated[
        Literal["NextStep", "SameStep", "Disabled"] | Enum,
        "When an ended env resets: NextStep, SameStep or Disabled, as a string or as Gymnasium's "
        "enum. The profile sets the default.",
        one_of(s.NEXT_STEP, s.SAME_STEP, s.DISABLED),
    ]
    frame_skip: Annotated[
        int,
        "The number of frames for which each action is held. The default is 4.",
        whole(1, limits.FRAME_SKIP),
    ]
    env_frame_skip: Annotated[
        int | Sequence[int] | None,
        "With the profile sb3 or cleanrl, the skip of the env under the wrappers: a number, or a "
        "range such as (2, 5). The default is 1.",
        s.number_or_range,
    ]
    noop_max: Annotated[
        int,
        "The limit on the random number of no-op frames that start a game. The default is 30.",
        whole(0, limits.NOOP_MAX),
    ]
    fire_reset: Annotated[bool, "Whether a reset presses FIRE. The profile sets the default."]
    episodic_life: Annotated[
        bool, "Whether a lost life ends the episode. The profile sets the default."
    ]
    clip_rewards: Annotated[
        bool, "Whether each reward is replaced by its sign. The profile sets the default."
    ]
    after_life_loss: Annotated[
        Literal["continue", "restart"],
        "With episodic_life, what the next episode does with the game. The profile sets the "
        "default.",
    ]
    repeat_action_probability: Annotated[
        float,
        "The probability of a sticky action. The id and the profile set the default.",
        real(0, 1),
    ]
    max_episode_frames: Annotated[
        int | None,
        "The frames after which a game is truncated, or None for no limit. The default is 108,000.",
        whole(1),
    ]
    full_action_space: Annotated[
        bool, "Whether to offer all 18 actions, instead of only those that the game uses."
    ]
    mode: Annotated[PerEnv, "The game's variant, or a list with one for each env.", s.per_env]
    difficulty: Annotated[
        PerEnv, "The game's difficulty, or a list with one for each env.", s.per_env
    ]
    continuous: Annotated[bool, "Whether an action is ALE's radius, angle and fire."]
    continuous_action_threshold: Annotated[
        float,
        "How far a continuous action must go to move the stick or to fire. The default is 0.5.",
        real(0, 1),
    ]
    render_mode: Annotated[
        Literal["rgb_array", "human"] | None,
        "With human, the first 16 envs are shown in a window. The default is rgb_array.",
        one_of("rgb_array"),  # the window is the client's, and the envs never hear of it
    ]


class OtherEnvOptions(TypedDict, total=False):
    """The options that are only for envs that are not Atari."""

    env_kwargs: Annotated[
        Mapping[str, Any] | None,
        "For the id of an env that is not Atari, the keywords of gymnasium.make.",
        s.keywords,
    ]


class PlaceOptions(TypedDict, total=False):
    """How the envs are reached."""

    num_workers: Annotated[
        int | None,
        "The number of worker processes. With 0, make runs the envs in this process, which is "
        "fastest. By default there are enough to fill the server's cores.",
        whole(0, limits.WORKERS),
    ]
    timeout: Annotated[
        float,
        "The seconds that one call may wait for the envs. The default is 60.",
        real(0.001, 1e9),
    ]
    key: Annotated[
        str | PathLike[str] | ClientKey | None,
        "The path of a key file for a daemon. The default is ENVSERVER_KEY.",
        lambda name, value: value,  # the file is read only if there is a daemon to show it to
    ]


class ThreadsOption(TypedDict, total=False):
    """In EnvPool's configuration, this name has EnvPool's meaning."""

    num_threads: Annotated[
        int | None,
        "The threads of each worker or, with num_workers=0, of this process.",
        whole(1, limits.WORKERS),
    ]


class ServerOptions(PlaceOptions, total=False):
    """The options that concern a server."""

    recover: Annotated[bool, "Whether to replace lost workers. The default is True."]
    relay: Annotated[
        bool | None,
        "Whether steps go through the broker's port. By default they do only when a worker's own "
        "port cannot be reached.",
    ]
    name: Annotated[str | None, "The pool's name in a daemon's status.", text]
    total_steps: Annotated[
        float | None,
        "The planned length of the run, from which a daemon's status shows the progress.",
        s.count,
    ]
    pin_workers: Annotated[
        bool,
        "Whether each worker keeps to one core, when there is a worker for every core. The default "
        "is True.",
    ]


class AddressOption(TypedDict, total=False):
    """For the functions that open either kind of pool."""

    address: Annotated[
        str | Sequence[str] | None,
        "The address of a daemon, as for connect. Without one, the envs run on this machine.",
    ]


class PoolOptions(ServerOptions, ThreadsOption, total=False):
    """The options that the client reads itself."""

    protocol: Annotated[
        Literal["mnih2015", "wang2016", "machado2018", "dopamine", "atari100k"] | None,
        "A published protocol whose options to use. Options that you give too win over it.",
    ]
    batch_size: Annotated[
        int | None,
        "recv returns as soon as this many envs are ready. The default is all of them.",
        whole(1, limits.ENVS),
    ]
    allow_pickle: Annotated[
        bool,
        "Whether to load objects that your own envs return. The default is True in make, and False "
        "in connect.",
    ]


class AtariOptions(EnvOptions, PoolOptions, total=False):
    """The options of an adapter for Atari."""


class Options(AtariOptions, OtherEnvOptions, total=False):
    """The options of `make` and `connect`."""


class ReplayOptions(
    LookOptions, InfoOptions, AddressOption, PlaceOptions, ThreadsOption, total=False
):
    """The options that may differ when a recording is played again."""


def choices(kind: Any) -> list[str]:
    """The strings that a type allows, if it has literals."""
    return [kind] if isinstance(kind, str) else [x for arg in get_args(kind) for x in choices(arg)]


def _check_of(kind: Any, meaning: str, check: Check | None = None) -> Check:
    return check or (one_of(*choices(kind)) if choices(kind) else flag)


def _checks(options: type) -> dict[str, Check]:
    return {name: _check_of(*get_args(hint)) for name, hint in options.__annotations__.items()}


ENV_OPTIONS = _checks(EnvOptions) | _checks(OtherEnvOptions)
POOL_OPTIONS = _checks(PoolOptions)


def explains(options: type) -> Callable[[Function], Function]:
    """Add the options to a function's docstring."""
    entries = []
    for name, hint in sorted(options.__annotations__.items()):
        kind, meaning = get_args(hint)[:2]
        listed = f" ({', '.join(map(repr, choices(kind)))})" if choices(kind) else ""
        entries.append(fill(f"{name}{listed}: {meaning}", 96, subsequent_indent=" " * 4))

    def add(function: Function) -> Function:
        lines = indent("\n".join(entries), " " * 4)
        function.__doc__ = f"{cleandoc(function.__doc__ or '')}\n\nOptions:\n{lines}"
        return function

    return add
