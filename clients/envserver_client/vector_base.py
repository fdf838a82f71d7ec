"""Gymnasium's `VectorEnv`, as a base that suits both Gymnasium 0.29 and 1.x."""

from typing import TYPE_CHECKING, Any

import gymnasium.vector

if TYPE_CHECKING:
    VectorEnv = gymnasium.vector.VectorEnv[Any, Any, Any]
elif hasattr(gymnasium.vector, "VectorWrapper"):
    VectorEnv = gymnasium.vector.VectorEnv
else:

    class VectorEnv(gymnasium.vector.VectorEnv):
        """The wrappers of Gymnasium 0.29 make each call in two halves."""

        viewer = None  # its `close` reads this

        def reset_async(self, **kwargs: Any) -> None:
            """`reset_wait` is given the same arguments, and does all the work."""

        def reset_wait(self, **kwargs: Any) -> Any:
            return self.reset(**kwargs)

        def step_async(self, actions: Any) -> None:
            self.send(actions)

        def step_wait(self) -> Any:
            return self.recv()
