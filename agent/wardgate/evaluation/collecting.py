"""A method's part in an evaluation: its slots, its drafts, and reading the replies."""

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from wardgate.evaluation.noisy import noisy_performance
from wardgate.evaluation.results import Evaluation, SetName
from wardgate.evaluation.sums import Sums
from wardgate.evaluation.wording import validation_sets
from wardgate.methods.contract import Replies
from wardgate.study.design import Design
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.plan import Slot
from wardgate_gate.protection.minimum_cell import TOO_FEW
from wardgate_gate.release.reply import AnalysisReply
from wardgate_gate.statistics.evaluation import Origin, Scores, ScoresOutput

MIN_SITES_IN_TOTAL = 3


def _total(name: str) -> str:
    return f"{name}-total"


def slot(purpose: str, variables: Iterable[str], *, size: int = 1, exchanges: Iterable[int] | None = None) -> Slot:
    """Room for Scores of up to `size` models, by site. A site that cannot send them still takes part in the rest."""
    when = None if exchanges is None else tuple(exchanges)
    names = tuple(dict.fromkeys(variables))
    return Slot(kind="scores", purpose=purpose, variables=names, size=size, exchanges=when, required=False)


def slots(
    name: str, purpose: str, variables: Iterable[str], *, size: int = 1, exchanges: Iterable[int] | None = None
) -> dict[str, Slot]:
    """Room by site, and in the network's total."""
    by_site = slot(purpose, variables, size=size, exchanges=exchanges)
    return {name: by_site, _total(name): by_site.replace(purpose=f"{purpose}, in the network's total", total=True)}


def _origin(site: str, design: Design) -> Origin:
    return "external" if site in design.evaluate_only else "internal"


def _origins_with_total(design: Design, part: Part) -> tuple[Origin, ...]:
    """A sum over one or two sites would name them, so it must pass the minimum cell by site."""
    origins = [_origin(site, design) for site in design.members if design.has_part(site, part)]
    return tuple(origin for origin in get_args(Origin) if origins.count(origin) >= MIN_SITES_IN_TOTAL)


def drafts(name: str, scores: Scores, site: str, design: Design, *, by_site: bool = True) -> dict[str, Scores]:
    """For the slots of that name. Without `by_site`, a site sends its own sums only where there is no total of them."""
    origin, with_total = _origin(site, design), _origins_with_total(design, scores.part)
    made = {}
    if design.has_part(site, scores.part) and (by_site or origin not in with_total) and any(scores.predictors):
        made[name] = scores
    if with_total and site in design.members:
        made[_total(name)] = scores.replace(origin=origin, origins=with_total)
    return made


def collect(
    replies: Mapping[str, AnalysisReply], slot: str, names: Sequence[str], design: Design | None = None
) -> Evaluation:
    """`names` labels the models' positions. Without `design` all the sites are one set, and there is no total."""
    sent, withheld = {}, {}
    for site, reply in replies.items():
        output, rule = reply.outputs.get(slot), reply.withheld.get(slot) or reply.sits_out
        if isinstance(output, ScoresOutput):
            sent[site] = output
        elif rule:
            withheld[site] = rule
    total = replies.totals.get(_total(slot)) if isinstance(replies, Replies) else None
    if not isinstance(total, ScoresOutput):
        total = None
    example = total or next(iter(sent.values()), None)  # all have the same part and levels
    if example is None:
        return Evaluation(names=tuple(names), withheld=withheld)

    site_sums = {site: Sums.of(output) for site, output in sent.items()}
    groups: dict[SetName, list[str]] = validation_sets(design, example.part, replies) if design else {"all": [*replies]}
    sets = {}
    for name, sites in groups.items():
        origin: Origin = "external" if name == "external" else "internal"
        if design and total and origin in _origins_with_total(design, total.part):
            added, is_total = Sums.of(total, origin), True
            behind = len(set(sites) & set(design.members))
        else:
            parts = [site_sums[site] for site in sites if site in site_sums]
            if not parts:
                continue
            added, is_total, behind = Sums.added(parts), False, sum(part.has_figures for part in parts)
        performance = noisy_performance(added, with_curves=True)
        if performance:
            sets[name] = performance.replace(sites=behind, is_total=is_total)
    by_site = {}
    for site, sums in site_sums.items():
        performance = noisy_performance(sums, with_curves=False)
        if performance:
            by_site[site] = performance
        else:
            withheld[site] = TOO_FEW.name
    withheld = dict(sorted(withheld.items()))
    return Evaluation(names=tuple(names), sets=sets, sites=by_site, withheld=withheld, levels=tuple(example.centres))
