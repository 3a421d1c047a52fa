"""Which models a site scores, and when.

Each model scored on a part uses up some of what the gate lets that part reveal. A large site scores each round's
models in its next reply. A smaller one does so only for the sites' first models, which differ widely. The rest are
much like the final model, so they wait for the last exchange, where that goes first.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import FEDERATED, FINAL, OWN, TEST, VALIDATION, Kept, Models, Round, Task
from wardgate_fedavg.schedule import Schedule

LARGE_TEST_PART = 1000


def scores(
    layout: Layout, part: api.Part, detail: Literal["loss", "brief", "full"], *models: api.Array | None
) -> ev.Scores:
    predictors = tuple(None if weights is None else layout.predictor(weights) for weights in models)
    interval = layout.options.interval if detail == "full" else "delong"
    return ev.Scores(part=part, outcome=layout.options.outcome, predictors=predictors, detail=detail, interval=interval)


def _places(rounds: Sequence[Models]) -> list[tuple[int, int]]:
    """The round of each model in a draft, and its position in that round's evaluation. Federated models go first."""
    of_sites = [(one.round, at) for one in rounds for at in range(1, 2 + len(one.peers))]
    return [(one.round, 0) for one in reversed(rounds)] + of_sites


def drafts(layout: Layout, task: Task, site: api.Site, kept: Kept) -> tuple[dict[str, ev.Scores], Kept]:
    schedule, made = Schedule(layout), {}
    if task.final is not None and schedule.scored_part:
        made[FINAL] = scores(layout, schedule.scored_part, "full", task.final, kept.local, kept.tuned, task.reweighted)
    if task.round > 1 and schedule.validates:
        made[VALIDATION] = scores(layout, "validation", "loss", task.weights, task.best)
    waits = task.final is None and site.cohort.parts["test"].patients < LARGE_TEST_PART
    due = {
        one.round: [
            None if waits else one.federated,
            kept.trained.get(one.round),
            *(None if n == site.name else w for n, w in one.peers.items()),
        ]
        for one in task.to_score
        if one.round not in kept.scored and (one.round == 1 or not waits)
    }
    if due:
        models = (due[number][at] if number in due else None for number, at in _places(task.to_score))
        made[TEST] = scores(layout, "test", "brief", *models)
    made = {slot: draft for slot, draft in made.items() if layout.design.has_part(site.name, draft.part)}
    return made, kept if waits else kept.replace(scored=(*kept.scored, *due))


def with_test_scores(rounds: Sequence[Round], task: Task, replies: Mapping[str, api.AnalysisReply]) -> list[Round]:
    """Sort the sites' scores back into the rounds that they belong to."""
    places = _places(task.to_score)
    sent, rounds = ev.collect(replies, TEST, [str(place) for place in places]), list(rounds)
    for one in task.to_score:
        positions = {model: at for model, (number, at) in enumerate(places) if number == one.round}
        sites = {
            site: output.replace(sheets=sheets)
            for site, output in sent.sites.items()
            if (sheets := tuple(s.replace(model=positions[s.model]) for s in output.sheets if s.model in positions))
        }
        before = rounds[one.round - 1].test
        sites = dict(sorted((before.sites | sites).items()))
        withheld = {site: rule for site, rule in (before.withheld | sent.withheld).items() if site not in sites}
        test = ev.Evaluation(names=(FEDERATED, OWN, *one.peers), sites=sites, withheld=withheld)
        rounds[one.round - 1] = rounds[one.round - 1].replace(test=test)
    return rounds
