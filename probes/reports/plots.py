"""Error against input, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from blobkit.probes.results import BINS, Point, bins_of

_WIDTH = 480
_HEIGHT = 220
_LEFT = 58
_RIGHT = 20
_TOP = 14
_BOTTOM = 40
_BAND = 20  # the rows for "exact" and for "NaN or infinite", which a logarithm cannot place
_TICKS = (0, 1, -1, math.nan, -math.inf, 4, -4, 0.1, -0.1, 100, -100, 1e-4, -1e-4, 65504, -65504)
_TICK_GAP = 36
_NAN_GAP = 4  # in bins: NaN stands apart
_MOST_DECADES_NAMED = 5


def error_plot(points: Sequence[Point], in_ulps: bool) -> str:
    """The input's axis has a step for each bin, so it is logarithmic on both sides of zero."""
    errors = [point.ulp_error if in_ulps else point.abs_error for point in points]
    axes = _Axes(bins_of([point.input for point in points]).tolist(), errors)
    label = "Error in ULP" if in_ulps else "Absolute error"
    parts = [
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label} against input">',
        *axes.frame(label),
    ]
    for point, at, error in zip(points, axes.bins, errors, strict=True):
        x = axes.x(at)
        y = axes.y(error)
        sizes = f"{point.abs_error:.3g} absolute, {point.ulp_error:.3g} ULP"
        tip = f"<title>input {point.input:.6g}: {sizes}</title>"
        cross = f'<path class="bad" d="M{x - 4:.0f} {y - 4:.0f}l8 8m0-8l-8 8">{tip}</path>'
        parts.append(cross if point.failed else f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.6">{tip}</circle>')
    return "".join([*parts, "</svg>"])


class _Axes:
    def __init__(self, bins: Sequence[int], errors: Sequence[float]) -> None:
        self.bins = bins
        self.first = min(bins) - 1
        self.last = max(bins) + 1
        decades = [math.log10(error) for error in errors if 0 < error < math.inf]
        self.low = math.floor(min(decades, default=0))
        self.high = max(math.ceil(max(decades, default=0)), self.low + 1)
        self.has_errors = bool(decades)
        self.has_infinite = math.inf in errors

    def x(self, at: int) -> float:
        steps = at - self.first
        all_steps = self.last - self.first
        if at == BINS[-1]:
            steps += _NAN_GAP
        if self.last > BINS[-1]:
            all_steps += _NAN_GAP
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * steps / all_steps

    def y(self, error: float) -> float:
        floor = _HEIGHT - _BOTTOM - 6
        ceiling = _TOP + _BAND if self.has_infinite else _TOP
        if not 0 < error < math.inf:
            return _TOP if error else floor
        return self._height(math.log10(error), floor - _BAND, ceiling)

    def _height(self, decade: float, floor: float, ceiling: float) -> float:
        return floor - (floor - ceiling) * (decade - self.low) / (self.high - self.low)

    def frame(self, label: str) -> Iterator[str]:
        step = math.ceil((self.high - self.low) / _MOST_DECADES_NAMED)
        decades = range(self.low, self.high + 1, step) if self.has_errors else ()
        levels = [(0.0, "exact"), *((10.0**n, _number(10.0**n)) for n in decades if -320 < n < 308)]
        if self.has_infinite:
            levels.append((math.inf, "NaN, ∞"))
        for error, name in levels:
            y = self.y(error)
            yield f'<path class="grid" d="M{_LEFT} {y:.0f}H{_WIDTH - _RIGHT}"/>'
            yield _label(_LEFT - 6, y + 4, name, "end")
        placed: list[float] = []
        for value, at in zip(_TICKS, bins_of(_TICKS).tolist(), strict=True):
            x = self.x(at)
            if self.first <= at <= self.last and all(abs(x - other) >= _TICK_GAP for other in placed):
                placed.append(x)
                yield f'<path class="grid" d="M{x:.0f} {_TOP}V{_HEIGHT - _BOTTOM}"/>'
                yield _label(x, _HEIGHT - _BOTTOM + 14, _number(value))
        yield _label((_LEFT + _WIDTH - _RIGHT) / 2, _HEIGHT - 6, f"{label} against the first input")


def _label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def _number(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "-∞"
    if not value or 0.01 <= abs(value) < 1e5:
        return f"{value:g}"
    mantissa, exponent = f"{value:.0e}".split("e")
    return f"{mantissa}e{int(exponent)}"
