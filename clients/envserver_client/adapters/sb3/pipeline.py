"""What `make_atari_env` builds from an id and its keywords, and which profile reproduces that."""

import logging
import re
from collections.abc import Mapping
from typing import Any

import gymnasium
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor

from envserver_client.protocol import limits
from envserver_client.protocol.errors import ArgumentTypeError, nearest
from envserver_client.protocol.keywords import RENAMED
from envserver_client.protocol.settings import ENV_OPTIONS, one_of, real, whole

log = logging.getLogger("envserver")

# Our option for each keyword of `AtariWrapper`, and of ale-py's env.
_WRAPPER_KEYWORDS = {
    "noop_max": "noop_max",
    "frame_skip": "frame_skip",
    "screen_size": "screen_size",
    "terminal_on_life_loss": "episodic_life",
    "clip_reward": "clip_rewards",
}
_ENV_KEYWORDS = {
    "repeat_action_probability": "repeat_action_probability",
    "full_action_space": "full_action_space",
    "mode": "mode",
    "difficulty": "difficulty",
    "render_mode": "render_mode",
    "max_num_frames_per_episode": "max_episode_frames",
}
# No profile reproduces any other value of these.
_WRAPPER_FIXED = {"action_repeat_probability": 0}
_ENV_FIXED = {
    "obs_type": "rgb",
    "continuous": False,
    "sound_obs": False,
    "game": None,
    "max_episode_steps": None,
}
_ENV_OTHERS = ("frameskip", "continuous_action_threshold", "disable_env_checker")
_WRAPPER_SKIP = 4
_V5_SKIP = 4
_GAME_ID = re.compile(r"(?:ALE/|envserver/)?([A-Z]\w*?)(-v5|(?:NoFrameskip)?-v[04])")
_NO_VERSION = re.compile(r"(ALE/)?[A-Z][A-Za-z0-9]*")


class Pipeline:
    def __init__(
        self, env_id: Any, wrapper_kwargs: Mapping[str, Any], env_kwargs: Mapping[str, Any]
    ) -> None:
        if isinstance(env_id, str):
            env_id = env_id.removeprefix("ale_py:").removeprefix("envserver:")
        self.env_id, self.wrapper_kwargs, self.env_kwargs = (
            env_id,
            dict(wrapper_kwargs),
            dict(env_kwargs),
        )
        _check_names("wrapper_kwargs", wrapper_kwargs, _WRAPPER_KEYWORDS, [*_WRAPPER_FIXED])
        real(0, 1)("action_repeat_probability", wrapper_kwargs.get("action_repeat_probability", 0))
        ids = env_id if isinstance(env_id, list | tuple) else [env_id]
        skips = {_own_skip(each) for each in ids}
        self._id_skip = skips.pop() if len(skips) == 1 else 1
        """None if only the env knows it."""
        if self._id_skip is not None:
            _check_names("env_kwargs", env_kwargs, _ENV_KEYWORDS, [*_ENV_FIXED, *_ENV_OTHERS])
        self._env_skip = env_kwargs.get("frameskip", self._id_skip)
        self._skip_is_chosen = "frameskip" in env_kwargs or "frame_skip" in wrapper_kwargs

    def needs_own_wrappers(self) -> str | None:
        """What no profile reproduces, if anything, in the caller's own words."""
        for given, fixed in ((self.wrapper_kwargs, _WRAPPER_FIXED), (self.env_kwargs, _ENV_FIXED)):
            for name, value in fixed.items():
                if given.get(name, value) != value:
                    return name
        if self._id_skip is None:
            return f"the id {self.env_id!r}"
        if isinstance(self._env_skip, tuple | list):
            return "the random frame skip"
        whole(1, limits.FRAME_SKIP)("frameskip", self._env_skip)
        if self._skip_is_chosen and self._env_skip > 1 and self._wrapper_skip() > 1:
            return "the wrapper's frame skip on top of the env's"
        return None

    def _wrapper_skip(self) -> int:
        given = self.wrapper_kwargs.get("frame_skip", _WRAPPER_SKIP)
        return int(whole(1, limits.FRAME_SKIP)("frame_skip", given))

    def pool_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"profile": "sb3"}
        checks = {**ENV_OPTIONS, "render_mode": one_of("rgb_array", "human")}
        for given, ours in (
            (self.wrapper_kwargs, _WRAPPER_KEYWORDS),
            (self.env_kwargs, _ENV_KEYWORDS),
        ):
            for name in given.keys() & ours.keys():
                value = given[name]
                options[ours[name]] = None if value is None else checks[ours[name]](name, value)
        if self._skip_is_chosen and self._env_skip > 1:
            options.update(profile="sb3_v5", frame_skip=self._env_skip)
        return options

    def pool_id(self) -> Any:
        """An id with a random frame skip comes here only if the caller has fixed the skip."""
        match = _GAME_ID.fullmatch(self.env_id) if isinstance(self.env_id, str) else None
        if match and match[2] in ("-v0", "-v4"):
            return f"{match[1]}NoFrameskip{match[2]}"
        return self.env_id

    def warn_of_pace(self) -> None:
        if isinstance(self.env_id, str) and _NO_VERSION.fullmatch(self.env_id):
            name = self.env_id.removeprefix("ALE/")
            log.warning(
                "%r runs as '%sNoFrameskip-v4' here. SB3 reads an id without a version as one that "
                "skips frames by itself, so a model from there would play at another pace.",
                self.env_id,
                name,
            )
        elif not self._skip_is_chosen and self._env_skip == _V5_SKIP:
            log.warning(
                "%r runs 4 frames a step here, and 16 in SB3, whose wrapper skips on top of the "
                "id's own skip. A model that was trained in SB3 would play at another pace. For "
                "SB3's results, give wrapper_kwargs={'frame_skip': 4}, or 1 for 4 frames a step.",
                self.env_id,
            )

    def single_env(self, engine: object) -> Any:
        """What `make_wrapped_env` should make. Our own single env is ale-py's, only faster."""
        if not isinstance(self.env_id, str):
            if not callable(self.env_id):
                raise ArgumentTypeError(
                    "With these keywords, give one id and not a list or a file."
                )
            return self.env_id
        if self._id_skip is None:
            return self.env_id
        if engine != "ale" and (match := _GAME_ID.fullmatch(self.env_id)):
            return f"envserver:envserver/{match[1]}{match[2]}"
        return f"ale_py:{self.env_id}"


def _own_skip(env_id: Any) -> int | tuple[int, int] | None:
    if not isinstance(env_id, str):
        return None if callable(env_id) else 1
    name = env_id.strip().lower()
    if name.endswith("-v5"):
        return _V5_SKIP
    if re.search(r"(noframeskip|deterministic|-ram)-v[04]$", name) or not re.search(
        r"-v\d+$", name
    ):
        return 1
    return (2, 5) if _GAME_ID.fullmatch(env_id) else None


def _check_names(
    where: str, given: Mapping[str, Any], ours: dict[str, str], others: list[str]
) -> None:
    for name in given.keys() - ours.keys() - set(others):
        meant = RENAMED.get(name, name)
        for place, keywords in (
            ("wrapper_kwargs", _WRAPPER_KEYWORDS),
            ("env_kwargs", _ENV_KEYWORDS),
        ):
            for keyword, option in keywords.items():
                if option == meant:
                    raise ArgumentTypeError(
                        f"{where} cannot have {name!r}. Use {keyword!r} in {place}."
                    )
        advice = nearest(name, [*ours, *others], 0.75)
        if meant in ENV_OPTIONS:
            advice = f" Pass {meant} to make_atari_vec_env itself."
        raise ArgumentTypeError(f"{where} cannot have {name!r}.{advice}")


def make_wrapped_env(
    source: Any, wrapper_kwargs: dict[str, Any], env_kwargs: dict[str, Any]
) -> gymnasium.Env[Any, Any]:
    if callable(source):
        env = source(**env_kwargs)
    else:
        env = gymnasium.make(source, **{"render_mode": "rgb_array", **env_kwargs})
    wrapped = AtariWrapper(Monitor(env), **wrapper_kwargs)
    inner: Any = wrapped
    names = vars(wrapped)["wrapper_names"] = []  # for `env_is_wrapped`
    while isinstance(inner, gymnasium.Wrapper):
        names.append(type(inner).__name__)
        inner = inner.env
    return wrapped
