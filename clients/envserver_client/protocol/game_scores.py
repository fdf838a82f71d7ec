"""The `call` by which `evaluate` has the games of users' own Atari envs scored.

Its one argument is a request, and each env answers:

- `start`: with its game's name, or with its id if it is not one of ale-py's envs.
- `take`: with the games that have ended since it was last asked, or None if it cannot tell. Each
  has its `score`, its `frames`, and whether it is `over` or was cut short. A game that has a
  baseline also has its `mode` and `difficulty`.
- `stop`: with None.
"""

GAME_SCORES = "_game_scores"
