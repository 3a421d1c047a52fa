"""The table of coefficients and its forest plot."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wardgate.display.blocks import Block, Figure, Guide, Panel, Place, Points, Table, Text
from wardgate.modelling.inference import Coefficient, WaldTest
from wardgate.modelling.terms import INTERCEPT, Factor, Terms
from wardgate.summaries.formatting import p_value
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.models.columns import Level, Spline
from wardgate_gate.variables import Category, Number
from wardgate_gate.words import counted

THIN = "†"
MAX_DISTANCE = 1  # in standard errors; a larger difference from the pooled fit is material
_MAX_LOG = 20  # a ratio beyond e²⁰ says nothing more
_PLURAL_TIME = re.compile(r"^(year|month|week|day|hour|minute)s\b")


@dataclass(frozen=True)
class Line:
    """One row of a table or a forest plot. Without a coefficient it shows `note`, such as "reference"."""

    name: str
    coefficient: Coefficient | None = None
    per: float = 1  # the step of a number that its effect is shown for
    note: str = ""
    term: tuple[str, ...] = ()
    drawn: bool = True  # a spline's coefficients mean nothing one by one
    is_thin: bool = False

    @property
    def marked_name(self) -> str:
        return f"{self.name} {THIN}" if self.is_thin else self.name

    def marked_estimate(self, ratio: bool) -> str:
        spelled = spell_estimate(self, ratio)
        return f"{spelled} {THIN}" if self.is_thin and self.coefficient else spelled

    def interval(self, ratio: bool) -> tuple[float, float, float]:
        assert self.coefficient
        ends = (self.coefficient.estimate, self.coefficient.low, self.coefficient.high)
        mid, low, high = (
            math.exp(min(max(x * self.per, -_MAX_LOG), _MAX_LOG)) if ratio else x * self.per for x in ends
        )
        return mid, low, high


def lines(
    terms: Terms,
    coefficients: Sequence[Coefficient],
    *,
    thin: Collection[str] = (),
    notes: Mapping[str, str] | None = None,
) -> list[Line]:
    """In the study's words, with each reference level. `thin` holds the labels to mark, and `notes` says what to show
    for a label without a coefficient. A first level's label is spelled like the others'.
    """
    by_label, notes, found = {coefficient.term: coefficient for coefficient in coefficients}, notes or {}, []
    for term, positions in terms.positions.items():
        variable = terms.design.variables[term[0]]
        if len(term) == 1 and isinstance(variable, Category):
            note = notes.get(f"{term[0]}[{variable.levels[0]}]", "reference")
            found.append(Line(f"{terms.title(term)}: {variable.levels[0]}", note=note, term=term))
        for at in positions:
            label, factors = terms.labels[at], terms.factors[at]
            names, steps = zip(*(_in_words(terms, factor) for factor in factors), strict=True)
            drawn = not any(isinstance(factor.column, Spline) for factor in factors)
            note = "" if label in by_label else notes.get(label, "not estimated")
            found.append(
                Line(" × ".join(names), by_label.get(label), math.prod(steps), note, term, drawn, label in thin)
            )
    return found


def _in_words(terms: Terms, factor: Factor, step: float | None = None) -> tuple[str, float]:
    column, label = factor.column, terms.design.label(factor.column.variable)
    variable = terms.design.variables[column.variable]
    if isinstance(column, Level):
        return f"{label}: {column.level}", 1
    if isinstance(column, Spline):
        return f"{label}, spline {column.index + 1}", 1
    assert isinstance(variable, Number)
    step = step or 10.0 ** math.floor(math.log10((variable.range[1] - variable.range[0]) / 4))
    return f"{label}, {per_step(step, variable.unit)}", step


def per_step(step: float, unit: str) -> str:
    """Such as "per 10 mmHg", or "per year" for one of a unit of time."""
    if step == 1 and _PLURAL_TIME.match(unit):
        return "per " + _PLURAL_TIME.sub(r"\1", unit)
    return f"per {step:,.10g} {unit}".strip()


def label_in_words(terms: Terms, label: str) -> str:
    """A coefficient's label in the study's words, where its estimate is for one unit of each number."""
    if label == INTERCEPT:
        return "Intercept"
    return " × ".join(_in_words(terms, factor, step=1)[0] for factor in terms.factors[terms.labels.index(label)])


def p_equals(p: float) -> str:
    """For a sentence: "p = 0.38", or "p < 0.001"."""
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def spell_estimate(line: Line, ratio: bool) -> str:
    """Such as "1.42 (1.10 to 1.83)", with enough decimals to tell the interval's ends apart."""
    if not line.coefficient:
        return line.note
    mid, low, high = line.interval(ratio)
    decimals = min(max(1 - math.floor(math.log10(max(high - low, 1e-9))), 2 if ratio else 0), 9)

    def spelled(value: float) -> str:
        if ratio and not 0.005 <= value <= 1000:
            return ">1,000" if value > 1 else "<0.01"
        return f"{value:z,.{decimals}f}".replace("-", "−")

    return f"{spelled(mid)} ({spelled(low)} to {spelled(high)})"


def coefficient_table(
    title: str,
    measure: str,
    adjusted: Sequence[Line],
    *,
    ratio: bool,
    crude: Sequence[Line] = (),
    tests: Sequence[WaldTest] = (),
    notes: Sequence[str] = (),
    place: Place = "main",
) -> Table:
    """`measure` is such as "odds ratio". Each term's test stands in its first row.

    Beside a crude column each estimate has its own mark for noise, because the two come from different sums.
    """
    unadjusted = {line.name: line.marked_estimate(ratio) for line in crude}
    tested, rows = {test.term: p_value(test.p) for test in tests}, []
    for line in adjusted:
        row = [line.marked_name, spell_estimate(line, ratio), p_value(line.coefficient.p) if line.coefficient else ""]
        if crude:
            row[:2] = line.name, unadjusted.get(line.name, ""), line.marked_estimate(ratio)
        if tests:
            row.append(tested.pop(":".join(line.term), ""))
        rows.append(tuple(row))
    heads = [f"Crude {measure}", f"Adjusted {measure}"] if crude else [measure.capitalize()]
    columns = ("Term", *(f"{head} (95% CI)" for head in heads), "p", *(["p for the term"] if tests else []))
    if any(line.is_thin for line in (*adjusted, *crude)):
        notes = [
            *notes,
            f"{THIN} This estimate has noise, which its interval includes. In some level, few patients have the "
            "event, lack it, or carry weight in the fit.",
        ]
    return Table(title=title, columns=columns, rows=tuple(rows), notes=tuple(notes), place=place)


def beside_pooled(
    network: Sequence[Line],
    pooled: Mapping[str, float],
    measure: str,
    patients: int,
    cohorts: Sequence[Cohort],
    *,
    ratio: bool,
) -> tuple[list[Block], dict[str, Any]]:
    """A rehearsal's blocks and summary. `pooled` holds each coefficient's estimate on all the eligible rows."""
    rows, distances, names = [], {}, {}
    for line in network:
        if line.coefficient:
            term = line.coefficient.term
            distances[term] = abs(line.coefficient.estimate - pooled[term]) / line.coefficient.se
            names[term] = line.name
            on_all_rows = replace(line, coefficient=line.coefficient.replace(estimate=pooled[term]))
            spelled = (spell_estimate(shown, ratio).split(" (")[0] for shown in (line, on_all_rows))
            rows.append((line.marked_name, *spelled, f"{distances[term]:.3f}"))
    blocks: list[Block] = [
        Table(
            title=f"Beside the fit on all eligible rows: {measure}",
            columns=("Term", "Network", "All rows", "Distance, in standard errors"),
            rows=tuple(rows),
            notes=(f"All rows are the {counted(patients, 'patient')} who have this model's own variables.",),
        )
    ]
    largest = max(distances.values(), default=0)
    # Patients who were set aside move the pooled estimate by chance, with this SD in standard errors.
    everyone = sum(part.patients for cohort in cohorts for part in cohort.parts.values())
    by_chance = math.sqrt(1 - sum(cohort.train.patients for cohort in cohorts) / everyone)
    if largest > max(MAX_DISTANCE, 3 * by_chance):
        text = (
            f"The estimate for “{names[max(distances, key=distances.__getitem__)]}” lies {largest:.1f} standard errors "
            "from that of the same model on all the eligible rows."
        )
        blocks.insert(0, Text(text=text, tone="problem", place="finding"))
    estimates = [{"term": term, "estimate": estimate} for term, estimate in pooled.items()]
    return blocks, {"pooled": estimates, "largest_distance": largest}


def forest_plot(
    title: str, measure: str, rows: Sequence[Line], *, ratio: bool, caption: str = "", place: Place = "main"
) -> Figure:
    """The axis fits the well-estimated rows, so a very wide interval ends in an arrow."""
    rows = [line for line in rows if line.drawn]
    points = {at: line.interval(ratio) for at, line in enumerate(rows) if line.coefficient}
    mids, lows, highs = (tuple(point[end] for point in points.values()) for end in range(3))
    firm = [end for at, ends in points.items() if not rows[at].is_thin for end in ends]
    limits = None
    if ratio and points:
        limits = (max(min(*firm, 0.9, 1) / 1.15, 0.01), min(max(*firm, 1.1, 1) * 1.15, 100)) if firm else (0.1, 10)
    panel = Panel(
        x_label=f"{measure.capitalize()} (95% CI)",
        x_log=ratio,
        x_limits=limits,
        y_ticks=tuple(line.marked_name for line in rows),
        y_notes=tuple(spell_estimate(line, ratio) for line in rows),
        y_notes_title=f"{measure.capitalize()} (95% CI)",
        marks=(Guide(axis="x", at=int(ratio)), Points(x=mids, y=tuple(points), x_interval=(lows, highs))),
    )
    return Figure(title=title, panels=(panel,), caption=caption, place=place)
