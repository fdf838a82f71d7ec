"""The sets of games on which papers report. Give one to `make` for a pool with an env of each."""

from envserver_client.catalogue.baselines import RANDOM_AND_HUMAN as _RANDOM_AND_HUMAN

__all__ = ["ATARI_5", "ATARI_57", "ATARI_100K"]

ATARI_57 = tuple(_RANDOM_AND_HUMAN)
"""Wang et al. (2016), among many."""

ATARI_100K = (
    "Alien",
    "Amidar",
    "Assault",
    "Asterix",
    "BankHeist",
    "BattleZone",
    "Boxing",
    "Breakout",
    "ChopperCommand",
    "CrazyClimber",
    "DemonAttack",
    "Freeway",
    "Frostbite",
    "Gopher",
    "Hero",
    "Jamesbond",
    "Kangaroo",
    "Krull",
    "KungFuMaster",
    "MsPacman",
    "Pong",
    "PrivateEye",
    "Qbert",
    "RoadRunner",
    "Seaquest",
    "UpNDown",
)
"""Kaiser et al. (2020), "Model-Based Reinforcement Learning for Atari"."""

ATARI_5 = ("BattleZone", "DoubleDunk", "NameThisGame", "Phoenix", "Qbert")
"""Aitchison et al. (2023), "Atari-5: Distilling the Arcade Learning Environment"."""
