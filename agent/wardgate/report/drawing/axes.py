"""From data to positions: limits, ticks and clipping. SVG Tiny has no clipping of its own."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from wardgate.report.drawing.canvas import Point, outline

Limits = tuple[float, float]
_LARGEST = 1e150  # so that no difference of two values overflows


def limits_of(values: Iterable[float], *, from_zero: bool = False, margin: float = 0.04) -> Limits:
    found = [min(max(value, -_LARGEST), _LARGEST) for value in values]
    if from_zero:
        found.append(0.0)
    low, high = min(found, default=0.0), max(found, default=1.0)
    if high - low <= max(1e-12 * max(abs(low), abs(high)), 1 / _LARGEST):
        pad = max(abs(low) / 10, 1 / _LARGEST) if low else 1.0
    else:
        pad = (high - low) * margin
    return (low if from_zero and low == 0 else low - pad), high + pad


def round_ticks(limits: Limits, most: int, *, whole: bool = False) -> list[tuple[float, str]]:
    low, high = sorted(limits)
    least = max((high - low) / max(most, 2), 1.0 if whole else 0.0)
    power = math.floor(math.log10(least))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= least * (1 - 1e-9))
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    style = f",.{decimals}f" if max(-low, high) >= 1e4 else f".{decimals}f"
    if decimals > 6 or max(-low, high) >= 1e9:
        style = ".6g"
    values = (count * step for count in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1))
    return [(value, format(value, style).replace("-", "−")) for value in values]


def log_limits(values: Iterable[float], margin: float = 0.04) -> Limits:
    low, high = limits_of((_log(value) for value in values if value > 0), margin=margin)
    return 10**low, 10**high


def _log(value: float) -> float:
    return math.log10(min(max(value, 1 / _LARGEST), _LARGEST))


def log_ticks(limits: Limits, most: int) -> list[tuple[float, str]]:
    """The fullest series of round ratios that fits. Over a narrow range, evenly spaced values read better."""
    low, high = sorted(limits)
    if high / low < 4:
        return round_ticks(limits, most - 1)
    powers = range(math.floor(_log(low)), math.ceil(_log(high)) + 1)
    for sizes in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3)):
        values = [size * 10.0**power for power in powers for size in sizes]
        values = [value for value in values if low * (1 - 1e-9) <= value <= high * (1 + 1e-9)]
        if len(values) <= most:
            break
    else:
        stride = math.ceil(len(powers) / max(most, 1))
        values = [10.0**power for power in powers if power % stride == 0 and low <= 10.0**power <= high]
    return [(value, f"{value:,g}") for value in values]


def named_ticks(names: Sequence[str], limits: Limits, most: int) -> list[tuple[float, str]]:
    low, high = sorted(limits)
    shown = [(float(position), name) for position, name in enumerate(names) if low <= position <= high]
    return shown[:: max(1, math.ceil(len(shown) / max(most, 1)))]


@dataclass(frozen=True)
class Scale:
    """From the values between `limits` to the pixels between `start` and `end`."""

    limits: Limits
    start: float
    end: float
    log: bool = False

    def share(self, value: float) -> float:
        if self.log:
            low, high = map(math.log10, self.limits)
            return (_log(value) - low) / (high - low)
        return (min(max(value, -_LARGEST), _LARGEST) - self.limits[0]) / (self.limits[1] - self.limits[0])

    def shows(self, value: float) -> bool:
        return -1e-9 <= self.share(value) <= 1 + 1e-9

    def __call__(self, value: float) -> float:
        """A value beyond the limits stops at the edge."""
        return self.position(self.share(value))

    def position(self, share: float) -> float:
        return self.start + min(max(share, 0), 1) * (self.end - self.start)

    def length(self, span: float) -> float:
        return abs(span * (self.end - self.start) / (self.limits[1] - self.limits[0]))


@dataclass(frozen=True)
class Frame:
    x: Scale
    y: Scale

    def __call__(self, x: float, y: float) -> Point:
        return self.x(x), self.y(y)

    def shows(self, x: float, y: float) -> bool:
        return self.x.shows(x) and self.y.shows(y)

    def path(self, points: Iterable[Point]) -> str:
        """The parts of a line that lie inside the frame."""
        runs: list[list[Point]] = []
        for segment in pairwise(points):
            piece = self._clipped(*segment)
            if piece:
                if not runs or math.dist(runs[-1][-1], piece[0]) > 0.01:
                    runs.append([piece[0]])
                runs[-1].append(piece[1])
        return "".join(map(outline, runs))

    def _clipped(self, source: Point, target: Point) -> tuple[Point, Point] | None:
        """The part of a segment that is inside, by Liang and Barsky's (1984) method."""
        enters, leaves = 0.0, 1.0
        for scale, start, end in zip((self.x, self.y), source, target, strict=True):
            if scale.shows(start) and scale.shows(end):
                continue
            first, change = scale.share(start), scale.share(end) - scale.share(start)
            if not change:
                return None
            near, far = sorted((-first / change, (1 - first) / change))
            enters, leaves = max(enters, near), min(leaves, far)
        if enters > leaves:
            return None

        def at(share: float) -> Point:
            x, y = (
                scale.position(scale.share(start) * (1 - share) + scale.share(end) * share)
                for scale, start, end in zip((self.x, self.y), source, target, strict=True)
            )
            return x, y

        return at(enters), at(leaves)
