"""The cases of both commands, and the arguments that they share."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from harness.cases import Case, load_cases
from harness.command import DEFAULT_PROGRAM, ROOT

SUITE = load_cases(ROOT / "tests/bench/cases.json")
HALF = load_cases(ROOT / "tests/gpu/half.json")
LARGE = load_cases(ROOT / "tests/gpu/large.json")

Groups = Mapping[str, list[Case]]


def parse(parser: argparse.ArgumentParser, groups: Groups) -> argparse.Namespace:
    """Adds the shared arguments, and parses. `cases` are those named, in the order of `groups`."""
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"a case, or {' or '.join(groups)} (default: all)"
    )
    parser.add_argument("--device", default="cuda:0", help="default: cuda:0")
    parser.add_argument("--hone", type=Path, default=DEFAULT_PROGRAM, help="the program")
    options = parser.parse_args()
    options.hone = options.hone.absolute()
    known = [*groups, *(case.name for cases in groups.values() for case in cases)]
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"{unknown[0]} is not one of {', '.join(known)}")
    options.cases = [
        case
        for group, cases in groups.items()
        for case in cases
        if not options.names or group in options.names or case.name in options.names
    ]
    return options
