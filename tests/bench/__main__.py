"""Races Hone against TVM, ONNX Runtime and PyTorch, and rewrites the manual's tables and chart."""

import argparse
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import report, results, service, unseen
from bench.report import FIELDS, SUITE, UNSEEN
from harness.cases import Case, load_cases
from harness.command import ROOT, CommandError
from harness.references import REFERENCES

SERVICE = "service"
OWN_SUITE = Path(__file__).with_name("cases.json")


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run.sh",
        description=__doc__,
        epilog="--python PYTHON names an interpreter that already has the peers. For whole models, "
        "see `tests/bench/run.sh models --help`.",
    )

    def option(name: str, metavar: str, default: object, meaning: str) -> None:
        told = f"{meaning} (default: %(default)s)"
        parser.add_argument(name, type=type(default), default=default, metavar=metavar, help=told)

    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"a case, or {SUITE}, {UNSEEN}, {FIELDS} or {SERVICE} (default: all four)",
    )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    option("--cases", "FILE", OWN_SUITE, "the suite")
    option("--budget", "TIME", "10s", "Hone's tuning time for a case")
    parser.add_argument(
        "--tvm",
        choices=("tune", "kept", "off"),
        default="tune",
        help="tune the suite's cases that have no records (the default), race only those that "
        "have, or leave TVM out",
    )
    option("--tvm-records", "DIR", cache / "hone/tvm", "where TVM's records are kept")
    option("--unseen-count", "N", 30, "how many shapes to draw")
    option("--unseen-seed", "N", 0, "which shapes to draw")
    option("--results", "FILE", ROOT / "build/bench-results.json", "the results of earlier runs")
    option("--page", "FILE", ROOT / "docs/performance.md", "the page to rewrite")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--seeds", action="store_true", help="race the winners of five seeds for the named cases"
    )
    mode.add_argument("--report", action="store_true", help="measure nothing; rewrite the page")
    return parser


def choose(sets: Mapping[str, Sequence[Case]], names: Sequence[str]) -> list[Case]:
    """The cases that `names` stand for, each once."""
    known = {case.name: [case] for cases in sets.values() for case in cases} | {SERVICE: [], **sets}
    chosen: dict[str, Case] = {}
    for name in names:
        if name not in known:
            raise ValueError(f"there is no case {name}; there are {', '.join(known)}")
        chosen |= {case.name: case for case in known[name]}
    for case in chosen.values():
        if case.kernel not in REFERENCES:
            raise ValueError(f"the peers have no kernel {case.kernel}")
    return list(chosen.values())


def tune_with_tvm(cases: Sequence[Case], records: Path) -> None:
    """Skips the cases that have records, and those whose kernels TVM has no definition of."""
    from bench import tvm_kernels, tvm_tuning

    for case in cases:
        folder = tvm_tuning.folder_of(records, case)
        if case.kernel in tvm_kernels.DEFINITIONS and tvm_tuning.kept_search(folder) is None:
            print(f"{case.name}: tuning with TVM into {folder}", file=sys.stderr)
            tvm_tuning.tune(case, folder)


def measure_all(
    cases: Sequence[Case], options: argparse.Namespace, kept: results.Results
) -> list[str]:
    """Adds to `kept`, and saves it after each case. Returns the cases on which Hone failed."""
    from bench import measure  # Refusals and reports need no peers, which are slow to import.

    failed = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for case in cases:
            try:
                if options.seeds:
                    kept.seeds.pop(case.name, None)
                    kept.seeds[case.name] = measure.across_seeds(case, options.budget, scratch)
                else:
                    kept.cases.pop(case.name, None)
                    records = options.tvm_records if options.tvm != "off" else None
                    result = measure.against_peers(case, options.budget, scratch, records)
                    kept.cases[case.name] = result
                    print(f"{case.name}: {result}", file=sys.stderr)
            except (CommandError, measure.WrongResultError) as error:
                print(f"{case.name}: {error}", file=sys.stderr)
                failed.append(case.name)
            kept.save(options.results)
    return failed


def main() -> None:
    parser = command_line()
    options = parser.parse_intermixed_args()
    if options.seeds and not options.names:
        parser.error("--seeds needs the name of a case")
    names = [] if options.report else options.names or [SUITE, UNSEEN, FIELDS, SERVICE]
    try:
        sets = {
            SUITE: load_cases(options.cases),
            UNSEEN: unseen.draw(load_cases(OWN_SUITE), options.unseen_count, options.unseen_seed),
            FIELDS: load_cases(Path(__file__).with_name("fields.json")),
        }
        cases = choose(sets, names)
        kept = results.load(options.results)
        report.around_marks(options.page)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    except (KeyError, TypeError) as error:
        parser.error(f"{options.cases} or {options.results} is malformed: {error!r}")
    if options.report and kept == results.Results():
        parser.error(f"{options.results} holds no results")

    if cases and options.tvm == "tune" and not options.seeds:
        tune_with_tvm([case for case in cases if case in sets[SUITE]], options.tvm_records)
    failed = measure_all(cases, options, kept) if cases else []
    if SERVICE in names:
        with tempfile.TemporaryDirectory() as folder:
            kept.service = service.report(options.budget, Path(folder))
        kept.save(options.results)
    report.rewrite(options.page, sets, kept)
    print(report.markdown(sets, kept))
    if failed:
        sys.exit(f"Hone failed on {', '.join(failed)}")


if __name__ == "__main__":
    main()
