"""The oracle of the replay buffer: a list of whole transitions."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Transition:
    obs: np.ndarray
    action: np.ndarray
    reward: float
    next_obs: np.ndarray
    terminated: bool
    ended: bool
    after: "Transition | None" = None


class Plain:
    def __init__(self, capacity, n_step=1, gamma=0.99):
        self.capacity, self.n_step, self.gamma = capacity, n_step, gamma
        self.all, self._last = [], {}

    def add(self, env, obs, action, reward, next_obs, terminated, truncated):
        arrays = np.array(obs), np.array(action), np.float32(reward), np.array(next_obs)
        new, last = Transition(*arrays, terminated, terminated or truncated), self._last.get(env)
        if last and not last.ended and np.array_equal(last.next_obs, obs):
            last.after = new
        self.all.append(new)
        self._last[env] = new

    def check(self, buffer, count=64):
        assert len(buffer) == min(len(self.all), self.capacity)
        if not self.all:
            return
        batch = buffer.sample(count)
        for row, index in enumerate(batch.indices):
            assert index >= len(self.all) - self.capacity
            chain = [first := self.all[index]]
            while len(chain) < self.n_step and chain[-1].after:
                chain.append(chain[-1].after)
            last, rewards = chain[-1], [self.gamma**k * each.reward for k, each in enumerate(chain)]
            assert batch.obs[row].tobytes() == first.obs.tobytes()
            assert batch.next_obs[row].tobytes() == last.next_obs.tobytes()
            assert batch.obs[row].shape == first.obs.shape
            assert np.array_equal(batch.actions[row], first.action)
            assert batch.terminated[row] == last.terminated
            assert np.isclose(batch.rewards[row], sum(rewards), atol=1e-5)
            assert np.isclose(
                batch.discounts[row], self.gamma ** len(chain) * (not last.terminated)
            )
        return batch
