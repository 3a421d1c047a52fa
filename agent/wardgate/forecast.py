"""Before inviting: what would be exact, noisy or hidden, and who would sit out.

It rehearses the study on made-up sites of the expected sizes, so it knows no method and repeats no rule of the gate.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import nullcontext

import numpy as np

from wardgate.display.wording import grouped
from wardgate.methods.host import Host
from wardgate.methods.messages import Planned
from wardgate.methods.steps import Setting
from wardgate.progress import Progress, silent
from wardgate.reading.expected import Expected, read_expected
from wardgate.rehearsal.network import Rehearsal, play
from wardgate.report.forecast import Outcome, forecast_page
from wardgate.report.page import Page
from wardgate.study.schema import Study
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import Criteria, Criterion, Split
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal
from wardgate_gate.release.reply import MaskedOutput
from wardgate_gate.statistics.base import SumsOutput
from wardgate_gate.totals.opening import DoesNotAddUp, open_total
from wardgate_gate.variables import Category, Number

__all__ = ["Expected", "forecast", "read_expected"]

DRAWS = 3  # a site near a limit falls on either side of it, by the luck of its split
ROWS_A_PATIENT = 4
HELD_OUT_BY_A_RULE = 0.2
_ASSUMPTIONS = (
    f"From {DRAWS} rehearsals on synthetic patients, under the default policy. They assume that every patient is "
    "eligible, that no value is missing, that a predictor's levels are equally common, that a part held out by a rule "
    f"is {HELD_OUT_BY_A_RULE:.0%} of the patients, and that a patient who is followed over time has {ROWS_A_PATIENT} "
    "visits. Real data has rarer levels and gaps, so expect at least this much to be noisy or hidden. They are "
    "also a first release: where a site has studied the same patients before, no total is exact."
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
    outcomes: list[Outcome] = []

    def report(doing: str, share: float | None) -> None:
        progress(f"Rehearsing the study {DRAWS} times", len(outcomes) / DRAWS)

    with nullcontext(host) if host else Host() as host:
        design, approved = study.design(sites), list((plugins or {}).values())
        host.warm_up(study.methods(), approved, to_run=study)
        needs = [
            host.call(analysis.method, approved, Planned, "plan", Setting(name, analysis.options, design)).plan.needs
            for name, analysis in study.analyses.items()
        ]
        for seed in range(DRAWS):
            rng = np.random.default_rng(seed)
            extracts = {site: _made_up(study, study.criteria(site, needs), sites[site], rng) for site in sorted(sites)}
            played = play(study, extracts, seed=seed, plugins=plugins, host=host, compare=False, progress=report)
            outcomes.append(Outcome(played.results, set(_totals(played)), _by_site(played)))
    return forecast_page(outcomes, _ASSUMPTIONS)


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
        elif name in outcomes:
            values[name] = _numbers(variable, (risk[patient] + rng.standard_normal(len(patient))) / 2)
        else:
            values[name] = _numbers(variable, scores[name][patient])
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


def _totals(played: Rehearsal) -> Iterator[tuple[str, str, str]]:
    """Each total as the coordinator last opened it."""
    sent = grouped(
        ((review.exchange, item.analysis, item.slot, item.purpose), (site, review.members, item.output, item.own))
        for site, reviews in played.reviews.items()
        for review in reviews
        for item in review.items
        if review.members and item.own and isinstance(item.output, MaskedOutput)
    )
    last = {key[1:]: sent[key] for key in sorted(sent)}  # a later exchange replaces an earlier one
    for (analysis, _, purpose), parts in last.items():
        _, members, _, first = parts[0]
        try:
            figures = open_total(members, {site: output.sums for site, _, output, _ in parts})
        except DoesNotAddUp:
            yield analysis, "Hidden: a member could not send its part", purpose
            continue
        if figures is None:
            yield analysis, "Hidden: the network has too few patients", purpose
            continue
        # A group with nobody in it, such as a part that the study does not use, is in no result.
        form = first.form
        starts = np.cumsum(form.layout.sizes) - form.layout.sizes
        in_use = np.logical_or.reduceat(np.any([own.clipped for *_, own in parts], axis=0), starts)
        could = [state for state, locks, used in zip(figures.states, form.needs, in_use, strict=True) if locks and used]
        if not could:
            yield analysis, "Noisy, as it always is", purpose
        elif "noisy" not in could:
            yield analysis, "Exact", purpose
        else:
            yield analysis, f"{'Partly noisy' if 'exact' in could else 'Noisy'}: a group is too small", purpose


def _by_site(played: Rehearsal) -> dict[str, Counter[str]]:
    return {
        site: Counter(
            state
            for reply in replies.values()
            for answer in reply.content.analyses.values()
            for output in answer.outputs.values()
            if isinstance(output, SumsOutput)
            for state in output.figures.states
        )
        for site, replies in played.released.items()
    }
