"""Play at random, and print the scores: the baseline that a learner must beat.

python clients/examples/random_agent.py Breakout --games 5
"""

import argparse

import envserver_client


def main() -> None:
    parser = argparse.ArgumentParser(description="Play an Atari game at random.")
    parser.add_argument("game", nargs="?", default="Breakout")
    parser.add_argument("--address", help="a daemon's; by default, start a private server")
    parser.add_argument("--profile", default="envpool")
    parser.add_argument("--num-envs", type=int, default=8)
    parser.add_argument("--games", type=int, default=2, help="whole games for each env")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    if args.address:
        envs = envserver_client.connect(
            args.address, args.game, args.num_envs, profile=args.profile
        )
    else:
        import envserver

        envs = envserver.make(args.game, args.num_envs, profile=args.profile)

    with envs:
        envs.action_space.seed(args.seed)
        result = envserver_client.evaluate(
            envs, lambda observations: envs.action_space.sample(), args.games, seed=args.seed
        )
    print(
        f"{args.game}: {result.count} games, mean {result.mean:.1f}, "
        f"standard deviation {result.std:.1f}, from {result.min:g} to {result.max:g}"
    )


if __name__ == "__main__":
    main()
