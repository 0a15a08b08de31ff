"""What every search is told: where to start, and how far to go."""

from argparse import ArgumentParser
from typing import Literal

ENGINES: tuple[Literal["direct", "langgraph"], ...] = ("direct", "langgraph")


def seeded_parser(description: str | None, count: int, counted: str) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=count, help=f"{counted}; default: %(default)s")
    return parser
