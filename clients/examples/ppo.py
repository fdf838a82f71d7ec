"""PPO from pixels. It learns from one rollout while the envs play the next.

python clients/examples/ppo.py Pong --log curve.csv --save pong.pt
python clients/examples/ppo.py Pong --evaluate pong.pt

On a GPU it trains the usual network. On a CPU it trains a small one, which learns in minutes.
"""

import argparse
import csv
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from statistics import fmean
from typing import NamedTuple

import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch import Tensor, nn

import envserver_client
from envserver_client.adapters.torch import TorchVectorEnv


class Recipe(NamedTuple):
    screen: int
    stack: int
    convolutions: list[tuple[int, int, int]]  # the channels, kernel and stride of each
    features: int
    num_envs: int
    minibatch: int
    learning_rate: float
    gae_lambda: float
    steps: int


RECIPES = {
    "nature": Recipe(
        84, 4, [(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512, 256, 512, 8e-4, 0.95, 2 * 10**7
    ),
    "small": Recipe(42, 2, [(16, 4, 2), (16, 4, 2)], 128, 32, 256, 1.5e-3, 0.9, 300_000),
}
TARGETS = {"Pong": 18, "Breakout": 400}
HORIZON, EPOCHS = 32, 2  # steps of each env in a rollout, and times that each is learnt from
DISCOUNT, CLIP, VALUE_WEIGHT, ENTROPY_WEIGHT, MAX_GRADIENT = 0.99, 0.2, 0.5, 0.01, 0.5
LAST_GAMES = 100


class Agent(nn.Module):
    def __init__(self, recipe: Recipe, actions: int) -> None:
        super().__init__()
        self.body, channels, size = nn.Sequential(), recipe.stack, recipe.screen
        for more, kernel, stride in recipe.convolutions:
            self.body.extend([nn.Conv2d(channels, more, kernel, stride), nn.ReLU()])
            channels, size = more, (size - kernel) // stride + 1
        self.body.extend([nn.Flatten(), nn.Linear(channels * size**2, recipe.features), nn.ReLU()])
        self.policy, self.value = nn.Linear(recipe.features, actions), nn.Linear(recipe.features, 1)
        self.register_buffer("background", torch.zeros(recipe.screen, recipe.screen))
        self.register_buffer("scale", torch.tensor(1 / 255))
        gains = {self.policy: 0.01, self.value: 1.0}
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, gains.get(layer, 2**0.5))
                nn.init.zeros_(layer.bias)

    def forward(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of every action, and the value."""
        pixels = stacks.contiguous(memory_format=torch.channels_last)
        pixels = (pixels - self.background).mul_(self.scale)
        with torch.autocast("cuda", torch.bfloat16, enabled=stacks.is_cuda, cache_enabled=False):
            features = self.body(pixels).float()
        return self.policy(features).log_softmax(1), self.value(features)[:, 0]

    @torch.no_grad()
    def act(self, stacks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Actions, their log-probabilities, and the values."""
        logs, values = self(stacks)
        actions = (logs - torch.empty_like(logs).exponential_().log()).argmax(1)
        return actions, logs.gather(1, actions[:, None])[:, 0], values

    def learn_background(self, envs: TorchVectorEnv) -> None:
        """Less its background, a picture is only what moves, which is learnt from much sooner."""
        frames = [envs.step(envs.action_space.sample())[0][:, -1] for _ in range(50)]
        self.background.copy_(torch.cat(frames).cpu().median(0).values)
        self.scale.fill_(1 / 32)


def graphed(function: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """On a GPU, later calls replay a CUDA graph. So `function` must keep to the same tensors."""
    if device.type != "cuda":
        return function
    graph, calls = torch.cuda.CUDAGraph(), count()

    def run() -> None:
        if (call := next(calls)) < 3:  # libraries set themselves up in the first calls
            return function()
        if call == 3:
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                function()
        graph.replay()

    return run


def loss_of(agent: Agent, batch: list[Tensor]) -> Tensor:
    stacks, actions, old_logs, advantages, returns, counts = batch
    weights = counts / counts.sum().clamp(min=1)
    advantages = advantages - (weights * advantages).sum()
    advantages = advantages / ((weights * advantages.square()).sum().sqrt() + 1e-8)
    logs, values = agent(stacks)
    ratio = (logs.gather(1, actions[:, None])[:, 0] - old_logs).exp()
    gain = torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
    entropy, error = -(logs.exp() * logs).sum(1), (values - returns).square()
    return (weights * (VALUE_WEIGHT * error - gain - ENTROPY_WEIGHT * entropy)).sum()


def train(envs: TorchVectorEnv, agent: Agent, recipe: Recipe) -> Iterator[tuple[int, list[int]]]:
    """After each rollout, yields the steps so far and the scores of the games that have ended."""
    device, size, obs = envs.device, HORIZON * envs.num_envs, envs.reset()[0]
    rate = torch.tensor(recipe.learning_rate, device=device)
    optimizer = torch.optim.Adam(
        agent.parameters(), rate, eps=1e-5, fused=True, capturable=device.type == "cuda"
    )
    choice = agent.act(obs)
    # The rollout that is being played, and the one before it, with a row for each step of an env.
    stacks, actions, logs, values = (x.new_zeros(HORIZON, *x.shape) for x in (obs, *choice))
    rewards, terminated, truncated, advantages, counts = values.new_zeros(5, *values.shape)
    played = stacks, actions, logs, advantages, values, counts
    batch = [torch.zeros_like(each).flatten(0, 1) for each in played]
    went_on = values.new_ones(envs.num_envs)
    rows = actions.new_zeros(min(recipe.minibatch, size))

    def act() -> None:
        for kept, new in zip(choice, agent.act(obs), strict=True):
            kept.copy_(new)

    def finish_rollout() -> None:
        # The step after an episode's end only resets its env. It does not count, but its value is
        # that of the last observation, from which a truncated episode would have gone on.
        goes_on = (1 - terminated) * (1 - truncated)
        counts[0], counts[1:] = went_on, goes_on[:-1]
        went_on.copy_(goes_on[-1])
        next_values, advantage = torch.cat([values[1:], choice[2][None]]), 0.0
        surprises = rewards + DISCOUNT * (1 - terminated) * next_values - values
        for t in reversed(range(HORIZON)):
            advantage = surprises[t] + DISCOUNT * recipe.gae_lambda * goes_on[t] * advantage
            advantages[t] = advantage
        values.add_(advantages)  # which makes them the returns
        for old, new in zip(batch, played, strict=True):
            old.copy_(new.flatten(0, 1))

    def learn() -> None:
        optimizer.zero_grad()
        loss_of(agent, [each[rows] for each in batch]).backward()
        nn.utils.clip_grad_norm_(agent.parameters(), MAX_GRADIENT)
        optimizer.step()

    act, finish_rollout, learn = (graphed(each, device) for each in (act, finish_rollout, learn))
    for steps in range(0, recipe.steps, size):
        rate.fill_(recipe.learning_rate * (1 - steps / recipe.steps))
        orders = [torch.randperm(size, device=device)[size % len(rows) :] for _ in range(EPOCHS)]
        minibatches, scores = torch.cat(orders).view(-1, len(rows)), []
        for t, share in enumerate(minibatches.tensor_split(HORIZON) if steps else [()] * HORIZON):
            act()
            envs.send(choice[0])  # the envs play until `recv`
            if steps and t == 0:
                finish_rollout()
            stacks[t], actions[t], logs[t], values[t] = obs, *choice
            for chosen in share:
                rows.copy_(chosen)
                learn()
            _, rewards[t], terminated[t], truncated[t], info = envs.recv(out=obs)
            if "game_score" in info:
                scores.append(torch.stack([info["game_score"], info["_game_score"]]))
        ended = torch.cat(scores, 1).T.tolist() if scores else []
        yield steps + size, [score for score, is_real in ended if is_real]


def open_envs(args: argparse.Namespace, recipe: Recipe) -> TorchVectorEnv:
    options = {
        "profile": "envpool",
        "episodic_life": True,
        "clip_rewards": True,
        "repeat_action_probability": args.sticky,
        "screen_size": recipe.screen,
        "frame_stack": recipe.stack,
    }
    if args.address:
        options.update(name="example PPO", total_steps=recipe.steps)  # for `envserver status`
        pool = envserver_client.connect(args.address, args.game, recipe.num_envs, **options)
    else:
        import envserver

        pool = envserver.make(args.game, recipe.num_envs, num_workers=0, **options)
    return TorchVectorEnv(pool, args.device)


def report(rollouts: Iterator[tuple[int, list[int]]], args: argparse.Namespace, total: int) -> None:
    """Show the progress, until the end or until the mean of the last games reaches the target."""
    target = TARGETS.get(args.game) if args.target is None else args.target
    scores: deque[int] = deque(maxlen=LAST_GAMES)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with (
        open(args.log, "w", newline="", buffering=1) as file,
        Progress(*columns, console=Console(stderr=True)) as progress,
    ):
        task, started = progress.add_task("no game finished yet", total=total), time.perf_counter()
        (log := csv.writer(file)).writerow(["steps", "mean_score", "seconds"])
        outcome = "no game finished"
        for steps, ended in rollouts:
            scores.extend(ended)
            seconds = time.perf_counter() - started
            progress.update(task, completed=min(steps, total))
            if scores:
                progress.update(task, description=f"score {fmean(scores):.1f}")
                log.writerow([steps, round(fmean(scores), 2), round(seconds, 2)])
                outcome = f"mean score {fmean(scores):.1f} in the last {len(scores)} games"
            if target is not None and len(scores) == LAST_GAMES and fmean(scores) >= target:
                outcome += f", which reaches the target of {target:g}"
                break
    print(f"{args.game}: {steps} steps, {outcome}")
    print(f"That took {seconds:.1f} s, at {steps / seconds:.0f} steps/s.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a PPO agent on an Atari game.")
    parser.add_argument("game", nargs="?", default="Breakout")
    parser.add_argument("--address", help="a daemon's; by default, the envs run in this process")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--recipe", choices=RECIPES, help="by default, small on a CPU")
    for name, kind in ("steps", int), ("num-envs", int), ("learning-rate", float):
        parser.add_argument(f"--{name}", type=kind, help="in place of the recipe's")
    parser.add_argument("--target", type=float, help=f"stop at this score; by default {TARGETS}")
    parser.add_argument("--sticky", type=float, default=0.0, help="the chance of a sticky action")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="PyTorch's")
    parser.add_argument("--log", default=os.devnull, help="a CSV file for the learning curve")
    parser.add_argument("--save", default=os.devnull, help="a file for the trained agent")
    parser.add_argument("--evaluate", metavar="FILE", help="score a saved agent; do not train")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    torch.set_num_threads(args.threads)
    if torch.device(args.device).type == "cuda":
        torch.backends.cudnn.benchmark = True
        torch.cuda.set_stream(torch.cuda.Stream(args.device))  # graphs cannot use the default one

    saved = torch.load(args.evaluate, "cpu") if args.evaluate else {}
    name = saved.get("recipe") or args.recipe or ("small" if args.device == "cpu" else "nature")
    given = {key: value for key in Recipe._fields if (value := vars(args).get(key))}
    recipe = RECIPES[name]._replace(**given)
    with open_envs(args, recipe) as envs:
        agent = Agent(recipe, int(envs.single_action_space.n))
        agent.to(envs.device, memory_format=torch.channels_last)
        if saved:
            agent.load_state_dict(saved["weights"])
            result = envserver_client.evaluate(envs, lambda obs: agent.act(obs)[0], seed=args.seed)
            print(f"{args.game}: {result.scores.size} games, mean score {result.scores.mean():.1f}")
            return
        envs.action_space.seed(args.seed)
        envs.reset(seed=args.seed)
        if name == "small":
            agent.learn_background(envs)
        open(args.save, "ab").close()  # a bad path should fail now, and not after the training
        report(train(envs, agent, recipe), args, recipe.steps)
        torch.save({"recipe": name, "weights": agent.state_dict()}, args.save)


if __name__ == "__main__":
    main()
