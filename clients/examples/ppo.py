"""PPO from pixels, small enough to show learning in minutes on one CPU core.

python clients/examples/ppo.py Breakout --steps 300000 --log curve.csv
"""

import argparse
import csv
import os
from collections import deque
from statistics import fmean

import numpy as np
import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch import Tensor, nn
from torch.distributions import Categorical

import envserver_client

SCREEN, STACK = 42, 2
HORIZON = 32  # steps of each env between updates
EPOCHS, MINIBATCH = 2, 256
DISCOUNT, GAE_LAMBDA = 0.99, 0.9
CLIP, VALUE_WEIGHT, ENTROPY_WEIGHT, MAX_GRADIENT = 0.2, 0.5, 0.01, 0.5


class Agent(nn.Module):
    def __init__(self, actions: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(STACK, 16, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(16, 16, 4, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * 9 * 9, 128),
            nn.ReLU(),
        )
        self.policy, self.value = nn.Linear(128, actions), nn.Linear(128, 1)
        self.register_buffer("background", torch.zeros(SCREEN, SCREEN))
        gains = {self.policy: 0.01, self.value: 1.0}
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, gains.get(layer, 2**0.5))
                nn.init.zeros_(layer.bias)

    def forward(self, stacks: Tensor) -> tuple[Categorical, Tensor]:
        # Less its background, a picture is only what moves, which is learnt from much sooner.
        pixels = (stacks - self.background).div_(32)
        features = self.body(pixels.contiguous(memory_format=torch.channels_last))
        return Categorical(logits=self.policy(features), validate_args=False), self.value(features)[
            :, 0
        ]


def find_background(envs: envserver_client.RemoteVectorEnv) -> Tensor:
    """The median picture of some random play."""
    envs.reset()
    frames = [envs.step(envs.action_space.sample())[0][:, -1] for _ in range(50)]
    return torch.as_tensor(np.median(np.concatenate(frames), axis=0))


@torch.no_grad()
def collect(
    envs: envserver_client.RemoteVectorEnv, agent: Agent, stacks: Tensor, scores: deque[float]
) -> tuple[Tensor, list[Tensor]]:
    """Play HORIZON steps. Returns the latest stacks, and the batch that `update` learns from."""
    device, steps = stacks.device, []
    for _ in range(HORIZON):
        choice, values = agent(stacks)
        actions = choice.sample()
        observations, rewards, terminated, truncated, infos = envs.step(actions.cpu().numpy())
        rewards = torch.as_tensor(rewards, dtype=torch.float32, device=device)
        for env in np.flatnonzero(truncated & ~terminated):  # the game would have gone on
            last = torch.as_tensor(infos["final_obs"][env][None], device=device)
            rewards[env] += DISCOUNT * agent(last)[1][0]
        if "game_score" in (final := infos.get("final_info", {})):
            scores.extend(final["game_score"][final["_game_score"]].tolist())
        goes_on = torch.as_tensor(~(terminated | truncated), device=device)
        steps.append((stacks, actions, choice.log_prob(actions), values, rewards, goes_on))
        stacks = torch.as_tensor(observations, device=device)

    seen, actions, log_probs, values, rewards, goes_on = map(torch.stack, zip(*steps, strict=True))
    advantages, advantage, next_values = torch.empty_like(values), 0.0, agent(stacks)[1]
    for step in reversed(range(HORIZON)):
        future = DISCOUNT * goes_on[step] * (next_values + GAE_LAMBDA * advantage)
        advantages[step] = advantage = rewards[step] + future - values[step]
        next_values = values[step]
    batch = seen, actions, log_probs, advantages, advantages + values
    return stacks, [each.flatten(0, 1) for each in batch]


def update(agent: Agent, optimizer: torch.optim.Optimizer, batch: list[Tensor]) -> None:
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(batch[0])).split(MINIBATCH):
            stacks, actions, old_log_probs, advantages, returns = (each[rows] for each in batch)
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            choice, values = agent(stacks)
            ratio = (choice.log_prob(actions) - old_log_probs).exp()
            gain = torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
            error = (values - returns).square()
            loss = (VALUE_WEIGHT * error - gain - ENTROPY_WEIGHT * choice.entropy()).mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(agent.parameters(), MAX_GRADIENT)
            optimizer.step()


def open_envs(args: argparse.Namespace) -> envserver_client.RemoteVectorEnv:
    options = {
        "profile": "envpool",
        "autoreset_mode": "SameStep",
        "episodic_life": True,
        "clip_rewards": True,
        "screen_size": SCREEN,
        "frame_stack": STACK,
        "name": "example PPO",  # `envserver status` shows it, with the progress
        "total_steps": args.steps,
    }
    if args.address:
        return envserver_client.connect(args.address, args.game, args.num_envs, **options)
    import envserver

    return envserver.make(args.game, args.num_envs, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small PPO agent on an Atari game.")
    parser.add_argument("game", nargs="?", default="Breakout")
    parser.add_argument("--address", help="a daemon's; by default, start a private server")
    parser.add_argument("--steps", type=int, default=300_000)
    parser.add_argument("--num-envs", type=int, default=32)
    parser.add_argument("--learning-rate", type=float, default=1.5e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=1, help="PyTorch's")
    parser.add_argument("--log", default=os.devnull, help="a CSV file for the learning curve")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_num_threads(args.threads)

    progress = Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)
    )
    with open(args.log, "w", newline="", buffering=1) as file, open_envs(args) as envs, progress:
        log = csv.writer(file)
        log.writerow(["steps", "mean_score"])
        envs.action_space.seed(args.seed)
        envs.reset(seed=args.seed)
        agent = Agent(int(envs.single_action_space.n)).to(args.device)
        agent.background.copy_(find_background(envs))
        optimizer = torch.optim.Adam(agent.parameters(), args.learning_rate, eps=1e-5, fused=True)
        stacks = torch.as_tensor(envs.reset()[0], device=args.device)
        scores: deque[float] = deque(maxlen=100)

        task, steps = progress.add_task("no game finished yet", total=args.steps), 0
        while steps < args.steps:
            optimizer.param_groups[0]["lr"] = args.learning_rate * (1 - steps / args.steps)
            stacks, batch = collect(envs, agent, stacks, scores)
            update(agent, optimizer, batch)
            steps += HORIZON * args.num_envs
            progress.update(task, completed=min(steps, args.steps))
            if scores:
                progress.update(task, description=f"score {fmean(scores):.1f}")
                log.writerow([steps, round(fmean(scores), 2)])
    outcome = (
        f"mean score {fmean(scores):.1f} in the last {len(scores)} games"
        if scores
        else "no game finished"
    )
    print(f"{args.game}: {steps} steps, {outcome}")


if __name__ == "__main__":
    main()
