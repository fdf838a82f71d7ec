"""Turn a recording into a Minari dataset, with every pixel as it was.

python clients/examples/to_minari.py run.recording atari/pong/my-agent-v0
"""

import argparse
from collections.abc import Iterator

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

from envserver_client import Recording


def episodes(recording: Recording, **look: object) -> Iterator[EpisodeBuffer]:
    """An episode that the recording leaves unfinished counts as truncated."""
    playing: dict[int, list[tuple]] = {}
    for step in recording.steps(**look):
        for row in np.flatnonzero(~step.only_resets):
            env = step.env_ids[row]
            if step.starts[row] and env in playing:
                yield episode(playing.pop(env))
            playing.setdefault(env, []).append(tuple(part[row].copy() for part in step))
    yield from map(episode, playing.values())


def episode(steps: list[tuple]) -> EpisodeBuffer:
    obs, actions, rewards, next_obs, terminated, truncated = map(list, zip(*steps, strict=True))
    truncated[-1] |= not terminated[-1]
    return EpisodeBuffer(
        observations=np.stack([obs[0], *next_obs]),
        actions=np.stack(actions),
        rewards=rewards,
        terminations=terminated,
        truncations=truncated,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Turn a recording into a Minari dataset.")
    parser.add_argument("recording")
    parser.add_argument("dataset", help="its id, such as atari/pong/my-agent-v0")
    parser.add_argument("--frame-stack", type=int, help="1 makes the dataset much smaller")
    args = parser.parse_args()
    recording, look = (
        Recording(args.recording),
        {"frame_stack": args.frame_stack} if args.frame_stack else {},
    )
    observation_space, action_space = recording.spaces(**look)
    dataset = minari.create_dataset_from_buffers(
        args.dataset,
        [],
        observation_space=observation_space,
        action_space=action_space,
        jpeg_encoding=False,  # which would change the pixels
    )
    for each in episodes(recording, **look):
        dataset.update_dataset_from_buffer([each])
    print(f"{args.dataset}: {dataset.total_episodes} episodes, {dataset.total_steps} steps")


if __name__ == "__main__":
    main()
