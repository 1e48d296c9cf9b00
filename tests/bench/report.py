"""The results as Markdown, and their place in the manual."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from bench import chart
from bench.results import ONNX_RUNTIME, PYTORCH, TUNED, TVM, UNTUNED, VENDORS, Result, Results
from harness.cases import Case

SUITE, UNSEEN, FIELDS = "suite", "unseen", "fields"
TITLES = {SUITE: "The suite", UNSEEN: "Unseen shapes", FIELDS: "Other fields"}
BEGIN = "<!-- tests/bench/run.sh rewrites everything from here -->"
END = "<!-- to here -->"
COMPARISONS = {
    "Tuned against TVM": (TUNED, TVM),
    "Tuned against the faster vendor": (TUNED, *VENDORS),
    "Untuned against the faster vendor": (UNTUNED, *VENDORS),
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int) -> str:
    """The first `left` columns are text, and the rest figures. One that is empty is dropped."""
    rule = ["---" if column < left else "---:" for column in range(len(header))]
    columns = [cells for cells in zip(header, rule, *rows, strict=True) if any(cells[2:])]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))


def ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}×"


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def _time(result: Result, family: str) -> str:
    if (seconds := result.fastest(family)) is not None:
        return _microseconds(seconds)
    return "wrong" if any(name.startswith(family) for name in result.wrong) else ""


def _summary(sets: Mapping[str, Sequence[Case]], results: Results) -> str:
    rows = []
    for name, cases in sets.items():
        measured = results.of(cases)
        for comparison, sides in COMPARISONS.items():
            speeds = {case: x for case, result in measured.items() if (x := result.speed(*sides))}
            if speeds:
                worst = min(speeds, key=speeds.__getitem__)
                count = f"{len(speeds)} of {len(cases)}"
                mean = ratio(statistics.geometric_mean(speeds.values()))
                rows.append(
                    [TITLES[name], comparison, count, mean, f"{ratio(speeds[worst])}, {worst}"]
                )
    return table(["Set", "Hone's speed", "Cases", "Geometric mean", "Worst case"], rows, 2)


def _tuning_times(measured: Iterable[Result]) -> str:
    if not (both := [result.searches for result in measured if TVM in result.searches]):
        return ""
    ours, theirs = (statistics.fmean(s[who].seconds for s in both) for who in (TUNED, TVM))
    return f"Tuning a case takes Hone {ours:.1f} s on average, and TVM at least {theirs:.0f} s."


def _cases(measured: Mapping[str, Result], peak: float) -> str:
    def of_tvm(r: Result) -> str:
        return f"{r.searches[TVM].seconds:.0f}" if TVM in r.searches else ""

    columns: dict[str, Callable[[Result], str]] = {
        "Kernel": lambda r: " ".join([r.kernel, *(f"{d}={size}" for d, size in r.dims.items())]),
        "Tuned, µs": lambda r: _time(r, TUNED),
        "Untuned, µs": lambda r: _time(r, UNTUNED),
        "TVM, µs": lambda r: _time(r, TVM),
        "ONNX Runtime, µs": lambda r: _time(r, ONNX_RUNTIME),
        "PyTorch, µs": lambda r: _time(r, PYTORCH),
        "Against TVM": lambda r: ratio(r.speed(TUNED, TVM)),
        "Against the vendors": lambda r: ratio(r.speed(TUNED, *VENDORS)),
        "The same, untuned": lambda r: ratio(r.speed(UNTUNED, *VENDORS)),
        "Of peak": lambda r: f"{r.operations / r.seconds[TUNED] / peak:.0%}",
        "Trials": lambda r: str(r.searches[TUNED].trials),
        "Tuning, s": lambda r: f"{r.searches[TUNED].seconds:.1f}",
        "TVM's tuning, s": of_tvm,
    }
    rows = [[name, *(cell(r) for cell in columns.values())] for name, r in measured.items()]
    return table(["Case", *columns], rows, 2)


def _seeds(seeds: Mapping[str, Sequence[float]]) -> str:
    rows = [
        [name, ", ".join(map(_microseconds, times)), f"{max(times) / min(times) - 1:.1%}"]
        for name, times in seeds.items()
    ]
    return table(["Case", "Each seed's winner, µs", "The slowest over the fastest"], rows, 1)


def markdown(sets: Mapping[str, Sequence[Case]], results: Results, chart_name: str = "") -> str:
    measured = {name: results.of(cases) for name, cases in sets.items()}
    everything = [result for part in measured.values() for result in part.values()]
    peak = max((result.peak for result in everything), default=0)
    blocks = [_summary(sets, results), _tuning_times(everything)]
    if everything:
        settings = sorted({result.setting for result in everything})
        blocks.append(f"{'. '.join(settings)}.\nThe FMA peak is {peak / 1e9:.0f} GFLOP/s.")
    if chart_name:
        blocks.append(f"![The best speed so far against tuning time]({chart_name})")
    for name, part in measured.items():
        if part:
            left_out = [
                f"{who} is wrong on {case}, and left out."
                for case, result in part.items()
                for who in result.wrong
            ]
            blocks += [f"### {TITLES[name]}", _cases(part, peak), "\n".join(left_out)]
    if results.seeds:
        blocks += ["### Seeds", _seeds(results.seeds)]
    if results.service:
        blocks += ["### The service", results.service]
    return "\n\n".join(filter(None, blocks))


def around_marks(page: Path) -> tuple[str, str]:
    """The page's text up to and with BEGIN, and from END on."""
    head, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, tail = rest.partition(END)
    if not end:
        raise ValueError(f"{page} lacks the lines {BEGIN} and {END}")
    return head + begin, end + tail


def rewrite(page: Path, sets: Mapping[str, Sequence[Case]], results: Results) -> None:
    """Replaces what lies between the page's marks, and the chart beside it."""
    head, tail = around_marks(page)
    chart_name = ""
    if drawing := chart.draw(list(results.of(sets[SUITE]).values())):
        chart_name = f"{page.stem}.svg"
        page.with_name(chart_name).write_text(drawing, encoding="utf-8")
    page.write_text(f"{head}\n\n{markdown(sets, results, chart_name)}\n\n{tail}", encoding="utf-8")
