"""Double DQN with n-step returns and priorities. It saves on a signal, and resumes exactly.

python clients/examples/dqn.py Pong --folder runs/pong    # again after Ctrl-C or SIGTERM, to go on
"""

import argparse
import copy
import hashlib
import io
import signal
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

import envserver_client
from envserver_client import ReplayBuffer

NUM_ENVS, BATCH, N_STEP, ALPHA, LEARNING_RATE = 8, 64, 3, 0.5, 1e-4
TARGET_EVERY, REPORT_EVERY, LAST_GAMES = 8000, 10_000, 100  # the first two in steps


def make_network(actions: int) -> nn.Module:
    layers = nn.Sequential()
    for sizes in (4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1):
        layers.extend([nn.Conv2d(*sizes), nn.ReLU()])
    return layers.extend([nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, actions)])


class Learner:
    def __init__(self, actions: int, device: str) -> None:
        self.online = make_network(actions).to(device)
        self.target, self.actions, self.device = copy.deepcopy(self.online), actions, device
        self.optimizer = torch.optim.Adam(self.online.parameters(), LEARNING_RATE, eps=1.5e-4)

    def values(self, network: nn.Module, stacks: object) -> Tensor:
        return network(torch.as_tensor(stacks).to(self.device) / 255)

    @torch.no_grad()
    def act(self, stacks: object, epsilon: float) -> Tensor:
        best = self.values(self.online, stacks).argmax(1).cpu()
        return best.where(torch.rand(len(best)) > epsilon, torch.randint_like(best, self.actions))

    def learn(self, buffer: ReplayBuffer, beta: float) -> None:
        batch = buffer.sample(BATCH, beta=beta)
        actions, rewards, discounts, weights = (
            torch.as_tensor(each).to(self.device)
            for each in (batch.actions, batch.rewards, batch.discounts, batch.weights)
        )
        with torch.no_grad():
            best = self.values(self.online, batch.next_obs).argmax(1, keepdim=True)
            wanted = (
                rewards + discounts * self.values(self.target, batch.next_obs).gather(1, best)[:, 0]
            )
        guessed = self.values(self.online, batch.obs).gather(1, actions[:, None])[:, 0]
        self.optimizer.zero_grad()
        (weights * nn.functional.huber_loss(guessed, wanted, "none")).mean().backward()
        self.optimizer.step()
        buffer.update_priorities(batch.indices, (guessed - wanted).abs() + 1e-3)

    def to_bytes(self) -> bytes:
        parts = [each.state_dict() for each in (self.online, self.target, self.optimizer)]
        torch.save([*parts, torch.get_rng_state()], file := io.BytesIO())
        return file.getvalue()

    def load(self, data: bytes) -> None:
        *parts, generator = torch.load(io.BytesIO(data), "cpu")
        for each, state in zip((self.online, self.target, self.optimizer), parts, strict=True):
            each.load_state_dict(state)
        torch.set_rng_state(generator)


def train(envs: envserver_client.RemoteVectorEnv, args: argparse.Namespace) -> None:
    signals: list[int] = []  # acted on between two steps, when all the parts agree
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGUSR1:
        signal.signal(number, lambda number, _: signals.append(number))
    learner, checkpoint = (
        Learner(int(envs.single_action_space.n), args.device),
        args.folder / "run.envs",
    )
    if checkpoint.exists():
        obs, _ = loaded = envs.load(checkpoint)
        steps, scores = loaded.data["steps"], loaded.data["scores"]
        learner.load(loaded.data["learner"])
        buffer = ReplayBuffer.load(args.folder / f"{steps}.replay", envs)
    else:
        obs, steps, scores = envs.reset(seed=args.seed)[0], 0, []
        buffer = ReplayBuffer(envs, args.capacity, n_step=N_STEP, alpha=ALPHA, seed=args.seed)
    print(f"Starting at step {steps}.", flush=True)

    while steps < args.steps and not signals:
        actions = learner.act(obs, epsilon=max(0.01, 1 - 10 * steps / args.steps)).numpy()
        buffer.add(obs, actions, result := envs.step(actions))
        obs, info, steps = result[0], result[4], steps + NUM_ENVS
        if "game_score" in info:
            scores = [*scores, *info["game_score"][info["_game_score"]].tolist()][-LAST_GAMES:]
        if steps >= args.learning_starts:
            learner.learn(buffer, beta=min(1, 0.4 + 0.6 * steps / args.steps))
        if steps % TARGET_EVERY == 0:
            learner.target.load_state_dict(learner.online.state_dict())
        if steps % REPORT_EVERY == 0 and scores:
            print(
                f"{steps} steps, score {fmean(scores):.1f}, {buffer.nbytes / 1e6:.1f} MB of replay"
            )

    # The checkpoint is written last, and names its buffer. So a kill leaves the pair before it.
    kept = buffer.save(args.folder / f"{steps}.replay")
    envs.save(checkpoint, data={"steps": steps, "scores": scores, "learner": learner.to_bytes()})
    for file in args.folder.glob("*.replay"):
        if file != kept and file.stem.isdigit():
            file.unlink()
    weights = nn.utils.parameters_to_vector(learner.online.parameters()).numpy(force=True)
    print(
        f"Saved at step {steps}. The weights' digest is {hashlib.sha256(weights).hexdigest()[:16]}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a DQN agent on an Atari game.")
    parser.add_argument("game", nargs="?", default="Pong")
    parser.add_argument("--folder", type=Path, required=True, help="where the run is saved")
    parser.add_argument("--address", help="a daemon's; by default, the envs run in this process")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=10_000_000)
    parser.add_argument("--capacity", type=int, default=1_000_000, help="of the replay buffer")
    parser.add_argument("--learning-starts", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.folder = args.folder.expanduser()
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(args.seed)
    torch.backends.cudnn.deterministic = True
    options = {"profile": "envpool", "episodic_life": True, "clip_rewards": True}
    if args.address:
        envs = envserver_client.connect(args.address, args.game, NUM_ENVS, **options)
    else:
        import envserver

        envs = envserver.make(args.game, NUM_ENVS, num_workers=0, **options)
    with envs:
        train(envs, args)


if __name__ == "__main__":
    main()
