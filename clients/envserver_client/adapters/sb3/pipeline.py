"""What `make_atari_env` builds from an id and its keywords, and which profile reproduces that."""

import re
from collections.abc import Mapping
from typing import Any

import gymnasium
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor

from envserver_client.adapters.ids import own_skip, read_id, sets_the_pace
from envserver_client.errors import ArgumentTypeError, nearest
from envserver_client.options.declared import ENV_OPTIONS
from envserver_client.options.keywords import RENAMED
from envserver_client.options.settings import one_of, real
from envserver_client.options.sources import check_stock_game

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
_VERSION = re.compile(r"-v\d+$")
_LIKE_A_GAME = re.compile(r"(?i)(-v5|(noframeskip|deterministic|-ram)-v[04])$")


class Pipeline:
    def __init__(
        self, env_id: Any, wrapper_kwargs: Mapping[str, Any], env_kwargs: Mapping[str, Any]
    ) -> None:
        self.env_id, self.wrapper_kwargs, self.env_kwargs = (
            env_id,
            dict(wrapper_kwargs),
            dict(env_kwargs),
        )
        _check_names("wrapper_kwargs", wrapper_kwargs, _WRAPPER_KEYWORDS, [*_WRAPPER_FIXED])
        real(0, 1)("action_repeat_probability", wrapper_kwargs.get("action_repeat_probability", 0))
        self._is_own_env = _is_own_env(env_id)
        if not self._is_own_env:
            _check_names("env_kwargs", env_kwargs, _ENV_KEYWORDS, [*_ENV_FIXED, *_ENV_OTHERS])

    def needs_own_wrappers(self) -> str | None:
        """What no profile reproduces, if anything, in the caller's own words."""
        for given, fixed in ((self.wrapper_kwargs, _WRAPPER_FIXED), (self.env_kwargs, _ENV_FIXED)):
            for name, value in fixed.items():
                if given.get(name, value) != value:
                    return name
        return f"the id {self.env_id!r}" if self._is_own_env else None

    def pool_options(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """`overrides` are the caller's own options for the pool, which win over these."""
        options: dict[str, Any] = {"profile": "sb3"}
        checks = {**ENV_OPTIONS, "render_mode": one_of("rgb_array", "human")}
        for given, ours in (
            (self.wrapper_kwargs, _WRAPPER_KEYWORDS),
            (self.env_kwargs, _ENV_KEYWORDS),
        ):
            for name in given.keys() & ours.keys():
                value = given[name]
                options[ours[name]] = None if value is None else checks[ours[name]](name, value)
        return {**options, **self._skip_options(overrides), **overrides}

    def _skip_options(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        if "frameskip" in self.env_kwargs:
            skip = ENV_OPTIONS["env_frame_skip"]("frameskip", self.env_kwargs["frameskip"])
        elif sets_the_pace(overrides) and "frame_skip" not in self.wrapper_kwargs:
            return {}
        else:
            skip = own_skip(self.env_id)
        if self.wrapper_kwargs.get("frame_skip") == 1 and isinstance(skip, int) and skip > 1:
            return {"profile": "sb3_v5", "frame_skip": skip}  # the same bytes, sooner
        return {"env_frame_skip": skip}

    def single_env(self, engine: object) -> Any:
        """What `make_wrapped_env` should make. Our own single env is ale-py's, only faster."""
        if not isinstance(self.env_id, str):
            if not callable(self.env_id):
                raise ArgumentTypeError(
                    "With these keywords, give one id and not a list or a file."
                )
            return self.env_id
        if (read := read_id(self.env_id)) is None:
            return self.env_id
        check_stock_game(self.env_id.strip().rpartition(":")[2])
        if engine != "ale":
            return f"envserver:envserver/{read.name}"
        return f"ale_py:ALE/{read.name}" if read.version == 5 else f"ale_py:{read.name}"


def _is_own_env(env_id: Any) -> bool:
    """A factory, or an id that the user has registered. The pool explains a misspelt game."""
    if not isinstance(env_id, str):
        return callable(env_id)
    name = env_id.strip()
    return bool(_VERSION.search(name) and not _LIKE_A_GAME.search(name) and not read_id(name))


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
