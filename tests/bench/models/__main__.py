"""Races whole ONNX models against ONNX Runtime, and prints the tables of docs/models.md."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.models import catalogue, report, scaling
from harness.command import DEFAULT_PROGRAM, CommandError

SCALING = "scaling"
PARTS = ("tune", "race", "memory")


def _parts(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(PARTS):
        raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(PARTS)}")
    return text.split(",")


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/bench/run.sh models", description=__doc__)
    add = parser.add_argument
    sets = f"a model, or {', '.join(catalogue.SETS)} or {SCALING} (default: main and {SCALING})"
    add("names", nargs="*", metavar="NAME", help=sets)
    add("--budget", default="60s", metavar="TIME", help="for a model (default: %(default)s)")
    add("--skip", type=_parts, default=[], metavar="PART,PART", help=f"of {', '.join(PARTS)}")
    add("--nodes", type=int, nargs="+", default=scaling.COUNTS, metavar="N", help="for scaling")
    kept = "where the models' files are kept (default: %(default)s)"
    add("--models", type=Path, default=catalogue.CACHE, metavar="DIR", help=kept)
    add("--make", action="store_true", help="only write the files that are missing")
    add("--keep", type=Path, metavar="DIR", help="leave each model's libraries and records there")
    add("--hone", type=Path, default=DEFAULT_PROGRAM, metavar="FILE", help="the program to measure")
    return parser


def make_missing(models: Sequence[catalogue.Model], folder: Path) -> None:
    for model in models:
        if not model.path(folder).exists():
            from bench.models import make  # PyTorch is slow to import.

            print(f"{model.name}: writing {model.path(folder)}", file=sys.stderr)
            make.make(model, folder)


def measure_all(models: Sequence[catalogue.Model], options: argparse.Namespace) -> list[str]:
    """Prints the tables, and returns the models on which Hone failed."""
    from bench import onnx_runtime  # Refusals need no peer.
    from bench.models import measure

    plan = measure.Plan(
        program=options.hone,
        models=options.models,
        budget=None if "tune" in options.skip else options.budget,
        race="race" not in options.skip,
        memory="memory" not in options.skip,
        keep=options.keep,
    )
    results, failed = [], []
    for model in models:
        try:
            results.append(result := measure.measure(model, plan))
            print(result, file=sys.stderr)
            if not result.agrees:
                failed.append(model.name)
        except (CommandError, RuntimeError) as error:
            print(f"{model.name}: {error}", file=sys.stderr)
            failed.append(model.name)
    print(f"{report.markdown(results)}\n\nONNX Runtime {onnx_runtime.VERSION}.\n", flush=True)
    return failed


def main() -> None:
    parser = command_line()
    options = parser.parse_intermixed_args()
    names = options.names or ["main", SCALING]
    try:
        models = catalogue.choose([name for name in names if name != SCALING])
    except ValueError as error:
        parser.error(str(error))
    make_missing(models, options.models)
    if options.make:
        return
    failed = measure_all(models, options) if models else []
    if SCALING in names:
        print(report.scaling_markdown(scaling.measure(options.hone, options.nodes)))
    if failed:
        sys.exit(f"Hone failed on {', '.join(failed)}")


if __name__ == "__main__":
    main()
