"""Open dimensions: the sizes that a call's inputs give them, and the extents that follow."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

# A size, an open dimension's name, or an operator with its two operands: ("+", "H", 2).
Extent = int | str | tuple[str, Any, Any]
Shape = tuple[Extent, ...]

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left // right if right else 0,
    "%": lambda left, right: left % right if right else 0,
    "min": min,
    "max": max,
}


def frozen(described: Any) -> Any:
    """A description's shape or extent, with tuples for its lists."""
    return tuple(map(frozen, described)) if isinstance(described, list) else described


def names(extent: Extent) -> set[str]:
    if isinstance(extent, tuple):
        return names(extent[1]) | names(extent[2])
    return {extent} if isinstance(extent, str) else set()


def evaluate(extent: Extent, sizes: Mapping[str, int]) -> int:
    if isinstance(extent, tuple):
        return _OPERATORS[extent[0]](evaluate(extent[1], sizes), evaluate(extent[2], sizes))
    return sizes[extent] if isinstance(extent, str) else extent


def _is_linear(extent: Extent, name: str) -> bool:
    if not isinstance(extent, tuple) or name not in names(extent):
        return True
    sign, left, right = extent
    if sign == "*" and name in names(left) & names(right):
        return False
    return sign in ("+", "-", "*") and _is_linear(left, name) and _is_linear(right, name)


def read(
    ranges: Mapping[str, tuple[int, int]],
    declared: Sequence[Shape],
    given: Sequence[Sequence[int]],
) -> dict[str, int]:
    """The sizes that the shapes `declared` give, if the tensors have the shapes `given`. Each is in
    its range whatever those are, so that the library is the one to say what is wrong with them."""
    axes = [
        (extent, actual[axis] if len(actual) == len(shape) else 0)
        for shape, actual in zip(declared, given, strict=True)
        for axis, extent in enumerate(shape)
    ]
    axes.sort(key=lambda axis: not isinstance(axis[0], str))
    sizes = {name: least for name, (least, most) in ranges.items() if least == most}
    for _ in ranges:
        for extent, size in axes:
            if len(unknown := names(extent) - sizes.keys()) != 1:
                continue
            name = unknown.pop()
            rest = evaluate(extent, sizes | {name: 0})
            scale = evaluate(extent, sizes | {name: 1}) - rest
            if scale and _is_linear(extent, name):
                least, most = ranges[name]
                sizes[name] = min(max((size - rest) // scale, least), most)
    return sizes
