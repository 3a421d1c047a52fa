"""A method's part in an evaluation: its slots, its drafts, and reading the replies."""

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from wardgate.evaluation.reading import read
from wardgate.evaluation.results import Evaluation, SetName
from wardgate.evaluation.sums import Sums
from wardgate.evaluation.wording import validation_sets
from wardgate.methods.contract import Replies
from wardgate.methods.design import Design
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


def _totalled(design: Design, part: Part) -> tuple[Origin, ...]:
    """A sum over one or two sites would name them, so it must pass the minimum cell by site."""
    origins = [_origin(site, design) for site in design.members if design.has_part(site, part)]
    return tuple(origin for origin in get_args(Origin) if origins.count(origin) >= MIN_SITES_IN_TOTAL)


def drafts(name: str, scores: Scores, site: str, design: Design, *, by_site: bool = True) -> dict[str, Scores]:
    """For the slots of that name. Without `by_site`, a site sends its own sums only where there is no total of them."""
    origin, totalled = _origin(site, design), _totalled(design, scores.part)
    made = {}
    if design.has_part(site, scores.part) and (by_site or origin not in totalled) and any(scores.predictors):
        made[name] = scores
    if totalled and site in design.members:
        made[_total(name)] = scores.replace(origin=origin, origins=totalled)
    return made


def collect(
    replies: Mapping[str, AnalysisReply], slot: str, names: Sequence[str], design: Design | None = None
) -> Evaluation:
    """`names` labels the models' positions. Without `design` all the sites are one set, and there is no total."""
    sent = {site: one for site, reply in replies.items() if isinstance(one := reply.outputs.get(slot), ScoresOutput)}
    withheld = {
        site: rule
        for site, reply in replies.items()
        if site not in sent and (rule := reply.withheld.get(slot) or reply.sits_out)
    }
    total = replies.totals.get(_total(slot)) if isinstance(replies, Replies) else None
    form = total if isinstance(total, ScoresOutput) else next(iter(sent.values()), None)
    if form is None:
        return Evaluation(names=tuple(names), withheld=withheld)
    own = {site: Sums.of(output) for site, output in sent.items()}
    groups: dict[SetName, list[str]] = validation_sets(design, form.part, replies) if design else {"all": [*replies]}
    sets = {}
    for name, sites in groups.items():
        origin: Origin = "external" if name == "external" else "internal"
        if design and form is total and origin in _totalled(design, form.part):
            sums, behind = Sums.of(form, origin), set(sites) & set(design.members)
            scored = read(sums, curves=True)
            scored = scored and scored.replace(sites=len(behind), is_total=True)
        else:
            parts = [own[site] for site in sites if site in own]
            scored = read(Sums.added(parts), curves=True) if parts else None
            scored = scored and scored.replace(sites=sum(part.has_figures for part in parts))
        if scored:
            sets[name] = scored
    sites_scored = {site: scored for site, sums in own.items() if (scored := read(sums, curves=False))}
    withheld = dict(sorted((withheld | dict.fromkeys(own.keys() - sites_scored.keys(), TOO_FEW.name)).items()))
    return Evaluation(names=tuple(names), sets=sets, sites=sites_scored, withheld=withheld, levels=tuple(form.centres))
