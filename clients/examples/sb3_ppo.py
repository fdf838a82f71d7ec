"""Stable-Baselines3's PPO. One line differs from a script that runs its envs itself.

python clients/examples/sb3_ppo.py Breakout --steps 100000
"""

import argparse

from stable_baselines3 import PPO

from envserver_client.adapters.sb3 import make_atari_vec_env

parser = argparse.ArgumentParser(description="Train Stable-Baselines3's PPO on an Atari game.")
parser.add_argument("game", nargs="?", default="Breakout")
parser.add_argument("--address", help="a daemon's; by default, start a private server")
parser.add_argument("--num-envs", type=int, default=8)
parser.add_argument("--steps", type=int, default=100_000)
args = parser.parse_args()

# Was: envs = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", n_envs=8, seed=0), 4)
envs = make_atari_vec_env(args.game, n_envs=args.num_envs, seed=0, address=args.address)

model = PPO("CnnPolicy", envs, n_steps=128, batch_size=128, n_epochs=4, seed=0, verbose=1)
model.learn(args.steps)
envs.close()
