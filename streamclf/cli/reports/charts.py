"""Where the marks of a line chart go. `templates/charts.html` draws them."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

# These bound the plotted area, in a picture of 500 by 290.
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 478, 12, 244


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    step: float
    label: Callable[[float], str]

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        count = math.floor((self.high - self.low) / self.step + 1e-9)
        return [(value, self.label(value)) for value in (self.low + i * self.step for i in range(count + 1))]


def _round_step(span: float) -> float:
    """Return a step of 1, 2 or 5 times a power of ten that cuts the span into at most six parts."""
    unit = 10.0 ** math.floor(math.log10(span / 6))
    return next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 6)


def percent_axis(title: str, lowest: float = 0) -> Axis:
    """Return an axis from a round figure at or under `lowest` up to 100%."""
    step = _round_step(max(1 - lowest, 0.05))
    low = 1 - step * max(2, math.ceil((1 - lowest) / step - 1e-9))
    return Axis(title, max(low, 0), 1, step, "{:.0%}".format)


def count_axis(title: str, highest: int) -> Axis:
    return Axis(title, 0, highest, max(1, _round_step(highest)), "{:,.0f}".format)


class Chart(NamedTuple):
    x_axis: Axis
    y_axis: Axis

    def x(self, value: float) -> float:
        return round(_LEFT + self.x_axis.share(value) * (_RIGHT - _LEFT), 1)

    def y(self, value: float) -> float:
        return round(_BOTTOM - self.y_axis.share(value) * (_BOTTOM - _TOP), 1)

    def line(self, points: Iterable[tuple[float, float]]) -> str:
        """Return the `points` attribute of an SVG polyline."""
        return " ".join(dict.fromkeys(f"{self.x(x)},{self.y(y)}" for x, y in points))
