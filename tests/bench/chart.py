"""The best speed so far against tuning time, as an SVG image."""

import math
import statistics
from collections.abc import Sequence

from bench.results import TUNED, TVM, VENDORS, Result

WIDTH, HEIGHT = 760, 400
LEFT, RIGHT, TOP, BOTTOM = 56, 690, 64, 348
# The image has no background, and these are legible on white and on black.
TEXT = "#7d848d"
LINES = {TUNED: ("Hone", "#2f81f7"), TVM: ("TVM", "#d4680f")}

Curve = list[tuple[float, float]]


def curve(results: Sequence[Result], tuner: str) -> Curve:
    """Steps of (seconds, the geometric mean speed against the vendors) once all cases have one.

    A tuner's own timings give only the shape: each case is scaled to end at its speed in the race.
    """
    searches = [result.searches[tuner] for result in results]
    raced = statistics.geometric_mean(result.speed(tuner, *VENDORS) or 0 for result in results)
    first = max(search.progress[0][0] for search in searches)
    moments = {at for search in searches for at, _ in search.progress if at >= first}
    moments.add(max(first, *(search.seconds for search in searches)))
    return [
        (at, raced * statistics.geometric_mean(s.progress[-1][1] / s.best_by(at) for s in searches))
        for at in sorted(moments)
    ]


def _text(x: float, y: float, words: str, anchor: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{words}</text>'


def _rule(path: str, style: str = 'stroke-opacity="0.25"') -> str:
    return f'<path d="{path}" stroke="{TEXT}" {style}/>'


def draw(results: Sequence[Result]) -> str | None:
    """Of the cases that both tuners and a vendor got right; None if there are none."""
    results = [r for r in results if all(r.speed(tuner, *VENDORS) for tuner in LINES)]
    if not results:
        return None
    curves = {tuner: curve(results, tuner) for tuner in LINES}
    moments, speeds = zip(*(point for points in curves.values() for point in points), strict=True)
    first, last = math.floor(math.log10(min(moments))), math.ceil(math.log10(max(moments)))
    step = 0.25 * math.ceil(max(1, *speeds) / 2)
    rules = math.ceil(1.07 * max(1, *speeds) / step)  # With room for a label.

    def x(seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(seconds) - first) / max(last - first, 1)

    def y(speed: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * speed / (rules * step)

    subtitle = (
        f"Against the faster of ONNX Runtime and PyTorch; geometric mean of {len(results)} cases"
    )
    parts = [
        _text(LEFT, 22, "The best speed so far", "start", ' font-size="16" font-weight="bold"'),
        _text(LEFT, 42, subtitle, "start"),
        _text((LEFT + RIGHT) / 2, HEIGHT - 10, "Tuning time for a case", "middle"),
    ]
    for seconds in (10.0**decade for decade in range(first, last + 1)):
        parts.append(_rule(f"M{x(seconds):.0f} {TOP}V{BOTTOM}"))
        parts.append(_text(x(seconds), BOTTOM + 20, f"{seconds:,g} s", "middle"))
    for speed in (step * rule for rule in range(rules + 1)):
        parts.append(_rule(f"M{LEFT} {y(speed):.0f}H{RIGHT}"))
        parts.append(_text(LEFT - 8, y(speed) + 4, f"{speed:g}×", "end"))
    parts.append(_rule(f"M{LEFT} {y(1):.0f}H{RIGHT}", 'stroke-dasharray="6 4"'))
    parts.append(_text(RIGHT + 8, y(1) + 4, "Vendors", "start"))
    for tuner, (label, colour) in LINES.items():
        (start, low), *rest = curves[tuner]
        steps = "".join(f"H{x(seconds):.1f}V{y(speed):.1f}" for seconds, speed in rest)
        path = f"M{x(start):.1f} {y(low):.1f}{steps}"
        parts.append(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        end, best = curves[tuner][-1]
        style = f' fill="{colour}" font-weight="bold"'
        parts.append(_text(x(end), y(best) - 9, f"{label} {best:.2f}×", "end", style))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
        f'font-family="sans-serif" font-size="13" fill="{TEXT}">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
