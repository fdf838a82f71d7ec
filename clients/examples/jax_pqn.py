"""PQN (Gallici et al. 2024) in JAX. Each update, with its steps of the envs, is one jitted call.

python clients/examples/jax_pqn.py Breakout --steps 300000
"""

import argparse
import math
from collections import deque
from statistics import fmean
from typing import Any

import jax
import jax.numpy as jnp
import optax

import envserver_client

SCREEN, STACK = 42, 2
HORIZON, EPOCHS, MINIBATCHES = 32, 2, 8
DISCOUNT, LAMBDA = 0.99, 0.65
LAST_EPSILON, EXPLORING_SHARE = 0.01, 0.2

parser = argparse.ArgumentParser(description="Train a small PQN agent on an Atari game.")
parser.add_argument("game", nargs="?", default="Breakout")
parser.add_argument("--address", help="a daemon's; by default, the envs run in this process")
parser.add_argument("--steps", type=int, default=300_000)
parser.add_argument("--num-envs", type=int, default=32)
parser.add_argument("--learning-rate", type=float, default=1e-3)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

options: dict[str, Any] = {"profile": "envpool", "episodic_life": True, "clip_rewards": True}
options.update(screen_size=SCREEN, frame_stack=STACK)
if args.address:
    envs = envserver_client.connect(args.address, args.game, args.num_envs, **options)
else:
    import envserver

    envs = envserver.make(args.game, args.num_envs, num_workers=0, **options)
handle, reset, step = envs.xla()
handle, (stacks, _) = reset(handle, seed=args.seed)
num_actions = int(envs.single_action_space.n)
background = jnp.median(stacks.reshape(-1, SCREEN, SCREEN), axis=0)


def q_values(weights: list[jax.Array], stacks: jax.Array) -> jax.Array:
    # Less its background, a picture is only what moves, which is learnt from much sooner.
    x = (stacks - background).transpose(0, 2, 3, 1) / 32
    for kernel in weights[:2]:
        x = jax.lax.conv_general_dilated(
            x, kernel, (2, 2), "VALID", None, None, ("NHWC", "HWIO", "NHWC")
        )
        x = jax.nn.relu(x)
    x = jax.nn.standardize(
        x.reshape(len(x), -1) @ weights[2]
    )  # this takes a target network's place
    return jax.nn.relu(x) @ weights[3]


def loss(weights: list[jax.Array], stacks: Any, actions: Any, targets: Any, real: Any) -> jax.Array:
    chosen = q_values(weights, stacks)[jnp.arange(len(actions)), actions]
    return jnp.mean(real * (chosen - targets) ** 2)


@jax.jit
def update(weights: Any, moments: Any, position: Any, key: jax.Array, epsilon: float) -> Any:
    def play(position: Any, key: jax.Array) -> Any:
        handle, stacks, resets = position
        values, (coin, die) = q_values(weights, stacks), jax.random.split(key)
        explores = jax.random.uniform(coin, (args.num_envs,)) < epsilon
        random = jax.random.randint(die, (args.num_envs,), 0, num_actions)
        actions = jnp.where(explores, random, values.argmax(1))
        handle, (later, rewards, terminated, truncated, info) = step(handle, actions)
        scores = jnp.where(info["_game_score"], info["game_score"], jnp.nan)
        record = stacks, actions, ~resets, rewards, terminated, truncated, values.max(1), scores
        return (handle, later, terminated | truncated), record

    def look_back(later: Any, record: Any) -> Any:
        (target, best_later), (rewards, terminated, truncated, best) = later, record
        ahead = jnp.where(truncated, best_later, LAMBDA * target + (1 - LAMBDA) * best_later)
        target = rewards + DISCOUNT * ahead * ~terminated
        return (target, best), target

    def learn(state: Any, rows: jax.Array) -> Any:
        gradients = jax.grad(loss)(state[0], *(each[rows] for each in batch))
        changes, moments = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], changes), moments), None

    playing, shuffling = jax.random.split(key)
    position, records = jax.lax.scan(play, position, jax.random.split(playing, HORIZON))
    stacks, actions, real, *outcomes, scores = records  # a step that only resets is not real
    last = q_values(weights, position[1]).max(1)
    _, targets = jax.lax.scan(look_back, (last, last), outcomes, reverse=True)
    batch = [each.reshape(-1, *each.shape[2:]) for each in (stacks, actions, targets, real)]
    order = jnp.tile(jnp.arange(len(batch[0])), (EPOCHS, 1))
    order = jax.random.permutation(shuffling, order, axis=1, independent=True)
    minibatches = order.reshape(EPOCHS * MINIBATCHES, -1)
    (weights, moments), _ = jax.lax.scan(learn, (weights, moments), minibatches, unroll=True)
    return weights, moments, position, scores


key = jax.random.PRNGKey(args.seed)
shapes = (4, 4, STACK, 16), (4, 4, 16, 16), (16 * 9 * 9, 128), (128, num_actions)
weights = list(map(jax.nn.initializers.he_normal(), jax.random.split(key, 4), shapes))
weights[-1] *= 0.01
updates = -(-args.steps // (HORIZON * args.num_envs))
rate = optax.linear_schedule(args.learning_rate, 0, updates * EPOCHS * MINIBATCHES)
optimizer = optax.chain(optax.clip_by_global_norm(10), optax.adam(rate))
moments, position = optimizer.init(weights), (handle, stacks, jnp.zeros(args.num_envs, bool))
recent: deque[float] = deque(maxlen=100)

for done in range(1, updates + 1):
    epsilon = max(LAST_EPSILON, 1 - done / (EXPLORING_SHARE * updates))
    weights, moments, position, scores = update(
        weights, moments, position, jax.random.fold_in(key, done), epsilon
    )
    recent.extend(score for score in scores.ravel().tolist() if not math.isnan(score))
    if done % 20 == 0 or done == updates:
        outcome = f"mean score {fmean(recent):.1f}" if recent else "no game finished"
        print(f"{args.game}: {done * HORIZON * args.num_envs} steps, {outcome}", flush=True)
envs.close()
