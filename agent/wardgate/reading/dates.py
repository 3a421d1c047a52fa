"""Dates as people write them, with four-digit years. Only 01/02/2024 depends on knowing the order."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.texts import Texts, among, flags, matches
from wardgate_gate.arrays import Array

DAY = 86_400
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NAMES = [*_MONTHS, *(name[:3] for name in _MONTHS), *_MONTHS[:8], "sept"]  # position % 12 is the month
_TIME = (
    r"(?:(?:[t:]|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|(?P<zone>[+-]\d\d)(?::?(?P<zone_minute>\d\d))?)?)?"
)
YEAR_FIRST = r"\d{4}-\d\d-\d\d.*"
_EITHER_ORDER = r"(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?(?P<year>\d{4})"
_FORMS = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    _EITHER_ORDER,
    r"(?P<day>\d\d?)(?:st|nd|rd|th)?[-/. ]*(?P<month>[a-z]{3,9})[-/., ]*(?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9})[-/. ]*(?P<day>\d\d?)(?:st|nd|rd|th)?[-/., ]+(?P<year>\d{4})",
    r"(?P<year>[12]\d{3})(?P<month>\d\d)(?P<day>\d\d)",
)


@dataclass(frozen=True)
class Dates:
    seconds: Array  # since 1970 on the local clock; NaN where the text is no date
    utc_offset: Array  # in seconds, where the text says so
    either_way: Array  # day and month could be swapped


def orders_in(keys: Texts) -> set[str]:
    """The orders that some text can only be read in."""
    keys = keys.filter(matches(keys, _EITHER_ORDER + _TIME))
    day, month = (~np.isnan(parse_dates(keys, order).seconds) for order in ("day-first", "month-first"))
    return {order for order, only in (("day-first", day & ~month), ("month-first", month & ~day)) if only.any()}


def parse_dates(keys: Texts, order: str | None) -> Dates:
    """Without an order, the day comes first where it can."""
    dates = Dates(np.full(len(keys), np.nan), np.zeros(len(keys), np.float32), np.zeros(len(keys), bool))
    if not len(keys):
        return dates
    left = ~_read_iso(keys, dates)
    for form in _FORMS:
        found = left & matches(keys, form + _TIME) if left.any() else left
        if found.any():
            _read_form(keys.filter(found), form, order, dates, found)
            left &= ~found
    return dates


def _read_iso(keys: Texts, dates: Dates) -> Array:
    """The usual case, many times faster than taking each text apart."""
    found = matches(keys, r"\d{4}-\d\d-\d\d(?:[ t]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?")
    try:
        moments = pc.ascii_upper(keys.filter(found)).cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return np.zeros(len(keys), bool)
    dates.seconds[found] = moments.cast(pa.int64()).to_numpy() // 1_000_000
    return found


def _read_form(keys: Texts, form: str, order: str | None, dates: Dates, where: Array) -> None:
    parts = pc.extract_regex(keys, f"^{form}{_TIME}$")

    def number(name: str) -> Array:
        texts = pc.utf8_ltrim(parts.field(name), "+")
        return pc.if_else(pc.equal(texts, ""), "0", texts).cast(pa.int64()).to_numpy()

    year, day, hour, minute, second = map(number, ("year", "day", "hour", "minute", "second"))
    if "[a-z]" in form:
        named = among(parts.field("month"), _MONTH_NAMES)
        month = np.where(named < 0, 0, named % 12 + 1)
    else:
        month = number("month")
    if form == _EITHER_ORDER:
        dates.either_way[where] = (day != month) & (order is None) & (np.maximum(day, month) <= 12)
        unsettled = (month > 12) & (order is None)  # it can be read only one way
        swapped = unsettled | (order == "month-first")
        day, month = np.where(swapped, month, day), np.where(swapped, day, month)
    half = among(parts.field("half"), ["am", "pm"])
    valid = (hour < np.where(half < 0, 24, 13)) & (minute < 60) & (second < 61) & (month >= 1) & (month <= 12)
    hour = np.where(half < 0, hour, hour % 12 + 12 * half)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    valid &= days.astype("M8[M]") == months
    dates.seconds[where] = np.where(valid, days.astype(np.int64) * DAY + hour * 3600 + minute * 60 + second, np.nan)
    sign = np.where(flags(pc.starts_with(parts.field("zone"), "-")), -1, 1)
    dates.utc_offset[where] = number("zone") * 3600 + sign * number("zone_minute") * 60


def with_day_and_month_swapped(seconds: Array) -> Array:
    """NaN where the day is over 12."""
    moments = as_moments(seconds)
    year, month, day = (moments.astype(f"M8[{unit}]") for unit in "YMD")
    days_in, months_in = (day - month).astype(np.int64), (month - year).astype(np.int64)
    swapped = (year.astype("M8[M]") + days_in).astype("M8[D]") + months_in
    return np.where((days_in < 12) & ~np.isnan(seconds), swapped.astype(np.int64) * float(DAY) + seconds % DAY, np.nan)


def as_moments(seconds: Array) -> Array:
    known = ~np.isnan(seconds)
    return np.where(known, np.where(known, seconds, 0).astype(np.int64).astype("M8[s]"), np.datetime64("NaT", "s"))
