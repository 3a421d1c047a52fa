"""Before inviting: who would sit out, and which figures would be withheld.

It rehearses the study on made-up sites of the expected sizes, so it knows no method and repeats no rule of the gate.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from wardgate.blocks import Table, Text
from wardgate.methods.host import Host
from wardgate.methods.messages import Planned
from wardgate.methods.steps import Setting
from wardgate.progress import Progress, silent
from wardgate.reading.expected import Expected, read_expected
from wardgate.rehearsal.network import Rehearsal, play
from wardgate.report.page import Page, Section
from wardgate.report.wording import grouped
from wardgate.results import Results
from wardgate.study.schema import Study
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import Criteria, Criterion, Split
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal
from wardgate_gate.variables import Category, Number

__all__ = ["Expected", "forecast", "read_expected"]

Withheld = tuple[str, str, str, str]  # the site, the analysis, what, and why
DRAWS = 3  # a site near a limit falls on either side of it, by the luck of its split
ROWS_A_PATIENT = 4
HELD_OUT_BY_A_RULE = 0.2
_ASSUMPTIONS = (
    f"From {DRAWS} rehearsals on synthetic patients, under the default policy. They assume that every patient is "
    "eligible, that no value is missing, that a predictor's levels are equally common, that a part held out by a rule "
    f"is {HELD_OUT_BY_A_RULE:.0%} of the patients, and that a patient who is followed over time has {ROWS_A_PATIENT} "
    "visits. Real data has rarer levels and gaps, so expect at least this much to be withheld."
)


def forecast(
    study: Study,
    sites: Mapping[str, Expected],
    *,
    plugins: Mapping[str, str] | None = None,
    host: Host | None = None,
    progress: Progress = silent,
) -> Page:
    """`plugins` approves outside methods by hash."""
    if not sites:
        raise Refusal("A forecast needs at least one site. Give each site's expected patients and event rate.")
    shares = {part: HELD_OUT_BY_A_RULE if isinstance(share, Criterion) else share for part, share in study.split}
    study = study.replace(eligibility=(), split=Split(**shares))
    draws, withheld = list[Results](), Counter[Withheld]()
    with ExitStack() as stack:
        host = host or stack.enter_context(Host())
        design, approved = study.design(sites), list((plugins or {}).values())
        host.warm_up(study.methods(), approved)
        needs = [
            host.call(one.method, approved, Planned, "plan", Setting(name, one.options, design)).plan.needs
            for name, one in study.analyses.items()
        ]
        for seed in range(DRAWS):
            rng = np.random.default_rng(seed)
            extracts = {site: _made_up(study, study.criteria(site, needs), sites[site], rng) for site in sorted(sites)}

            def report(doing: str, share: float | None, seed: int = seed) -> None:
                progress(f"Rehearsal {seed + 1} of {DRAWS}", seed / DRAWS)

            played = play(study, extracts, seed=seed, plugins=plugins, host=host, compare=False, progress=report)
            draws.append(played.results)
            withheld.update(set(_withheld(played)))
    return _page(study, draws, withheld)


def _made_up(study: Study, criteria: Criteria, expected: Expected, rng: np.random.Generator) -> Extract:
    variables, patients = study.gate_variables(), expected.patients
    outcomes = {name for needs in criteria.needs for name in needs.outcomes}
    times = {needs.order_by for needs in criteria.needs if needs.order_by} if study.patient else set()
    visits = ROWS_A_PATIENT if times else 1
    patient = np.repeat(np.arange(patients), visits)
    scores = {name: rng.standard_normal(patients) for name in variables}
    # Outcomes depend a little on everything else, so that models have something to learn.
    risk = sum(scores.values()) / np.sqrt(len(scores))
    values = {}
    for name, variable in variables.items():
        if isinstance(variable, Category):
            score = risk + scores[name] if name in outcomes else scores[name]
            values[name] = _levels(variable, score, expected.event_rate if name in outcomes else None)[patient]
        elif name in times:
            values[name] = np.tile(np.linspace(*variable.range, visits), patients)
        else:
            noise = rng.standard_normal(len(patient)) if name in outcomes else 0
            values[name] = _numbers(
                variable, (risk[patient] + noise) / 2 if name in outcomes else scores[name][patient]
            )
    row = np.arange(len(patient))
    return Extract(
        variables=variables,
        values=values,
        sources={name: name for name in variables},
        row_hash=row.astype(np.uint64),
        patient_hash=(patient + len(row)).astype(np.uint64) if study.patient else None,
        position=row,
    )


def _levels(variable: Category, score: Array, last_share: float | None) -> Array:
    others = len(variable.levels) - 1
    rest = others / (others + 1) if last_share is None else 1 - last_share
    rank = (np.argsort(np.argsort(score)) + 0.5) / len(score)
    return np.searchsorted(np.linspace(0, rest, others + 1)[1:], rank).astype(np.uint8)


def _numbers(variable: Number, score: Array) -> Array:
    low, high = variable.range
    return low + (high - low) * (np.tanh(score / 3) + 1) / 2


def _withheld(played: Rehearsal) -> Iterator[Withheld]:
    for name, analysis in played.results.analyses.items():
        for site, items in analysis.withheld.items():
            yield from ((site, name, what, why) for what, why in items.items())


def _page(study: Study, draws: list[Results], figures: Counter[Withheld]) -> Page:
    analyses = [(name, one) for results in draws for name, one in results.analyses.items()]
    evaluating = study.sites.evaluate_only
    out = Counter((s, name, why) for name, one in analyses for s, why in one.left_out.items() if s not in evaluating)
    alike = grouped(((site, name, why, times), what) for (site, name, what, why), times in sorted(figures.items()))
    withheld = {(site, name, "; ".join(whats), why): times for (site, name, why, times), whats in alike.items()}
    failed = Counter((name, one.failure) for name, one in analyses if one.failure)
    sections = [
        _section("Analyses that would give no result", ("Analysis", "Why"), failed, "Every analysis would finish."),
        _section(
            "Who would sit out", ("Site", "Analysis", "Because"), out, "Every site would take part in everything."
        ),
        _section("What would be withheld", ("Site", "Analysis", "What", "Because"), withheld, "Nothing."),
    ]
    facts = [("Sites", str(len(draws[0].sites))), ("Exchanges", f"about {max(one.exchanges for one in draws)}")]
    return Page("Forecast", study.title, sections, lead=_ASSUMPTIONS, facts=facts)


def _section(title: str, columns: tuple[str, ...], seen: Mapping[Any, int], otherwise: str) -> Section:
    rows = tuple((*cells, f"{times} of {DRAWS}") for cells, times in sorted(seen.items()))
    return Section(
        title, [Table(title="", columns=(*columns, "Rehearsals"), rows=rows) if rows else Text(text=otherwise)]
    )
