"""Numbers as their display format shows them, where the format says what they mean."""

import re
from typing import Literal

import numpy as np

from wardgate.reading.dates import DAY
from wardgate_gate.arrays import Array

Display = Literal["%"] | int  # a percentage, or the width to which zeros pad a code

_SAS_DAYS = (
    r"date|day|downame|julday|julian|minguo|monname|month|monyy|nengo|qtrr?|week(dat[ex]|day|[uvw])|worddat[ex]|year"
    r"|yymon|(ddmmyy|mmddyy|yymmdd|mmyy|yymm|yyqr?)[bcdnps]?|yyweek[uvw]|(b|e|is)8601da|nldate\D*"
    r"|[a-z]{3}df(dd|de|dn|dwn|mn|my|wdx|wkx)"
)
_SAS_SECONDS = (
    r"datetime|dateampm|mdyampm|dt(date|monyy|wkdatx|year|yyqc)|(b|e|is)8601(d[ntxz]|lx)|nldatm\D*|[a-z]{3}dfdt"
)
_FROM_1960, _FROM_1582 = "1960-01-01", "1582-10-14"
# For each program: a format, the day from which it counts, and its unit in seconds.
_MOMENTS: dict[str, tuple[tuple[str, str, float], ...]] = {
    "SAS": ((rf"({_SAS_SECONDS})[\d.]*", _FROM_1960, 1), (rf"({_SAS_DAYS})[\d.]*", _FROM_1960, DAY)),
    "SPSS": ((r"([aejs]?date|datetime|ymdhms|qyr|moyr|wkyr)[\d.]*", _FROM_1582, 1),),
    "Stata": ((r"%-?tc.*", _FROM_1960, 0.001), (r"%-?t?d.*", _FROM_1960, DAY)),
}
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}
_CLOCK = r"([dm]?time|timeampm|tod|hhmm|hour|mmss|(b|e|is)8601(t[mz]|lz))[\d.]*"
_FIRST, _LAST = np.array(["0001-01-01", "9999-12-31"], "M8[s]").astype(np.int64)


def displayed(number: float, display: Display) -> str:
    if display == "%":
        return f"{100 * number:.15g}%"
    return f"{number:0{display}.0f}" if float(number).is_integer() else repr(number)


def excel_display(code: str) -> Display | None:
    """Quoted or escaped signs, and colours, do not change the number."""
    active = re.sub(r'"[^"]*"|[\\_*].|\[[^]]*]', "", code).partition(";")[0]
    if "%" in active:
        return "%"
    return len(active) if re.fullmatch("00+", active) else None


def formatted(numbers: Array, program: str, code: str) -> list[str] | None:
    """The texts of a SAS, SPSS or Stata column, or None where its format leaves them plain numbers."""
    code = code.lower()
    seconds = _seconds(numbers, program, code)
    if seconds is not None:
        is_date = (seconds >= _FIRST) & (seconds <= _LAST)
        dates = np.datetime_as_string(np.where(is_date, seconds, 0).astype(np.int64).astype("M8[s]"))
        return [
            date.removesuffix("T00:00:00") if valid else f"{number:.15g} as a date"
            for date, valid, number in zip(dates.tolist(), is_date, numbers, strict=True)
        ]
    if re.fullmatch(_CLOCK, code):
        return [f"{number // 3600:02.0f}:{number // 60 % 60:02.0f}:{number % 60:02.0f}" for number in numbers]
    if re.match("(nl)?(percent|pct)", code) and program == "SAS":
        return [displayed(number, "%") for number in numbers.tolist()]
    padded = re.fullmatch(r"(?:z|n|%0)(\d\d?)(?:\.0?f?)?", code)
    return [displayed(number, int(padded[1])) for number in numbers.tolist()] if padded else None


def _seconds(numbers: Array, program: str, code: str) -> Array | None:
    """Since 1970. A week, month, quarter or half-year stands for its first day."""
    period = re.match("%-?t([wmqh])", code)
    if period:
        count = np.nan_to_num(numbers).clip(-1e6, 1e6).astype(np.int64)
        if period[1] == "w":  # Stata's years have 52 weeks each
            days = (np.datetime64("1960") + count // 52).astype("M8[D]") + 7 * (count % 52)
        else:
            days = (np.datetime64("1960-01") + count * _STATA_MONTHS[period[1]]).astype("M8[D]")
        return days.astype(np.int64) * float(DAY)
    for pattern, origin, unit in _MOMENTS[program]:
        if re.fullmatch(pattern, code):
            return np.floor(np.round(numbers * unit, 3)) + np.datetime64(origin, "s").astype(np.int64)
    return None
