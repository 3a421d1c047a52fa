"""What the coordinator does with each exchange's replies."""

from collections.abc import Mapping

import numpy as np

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate_fedavg import averaging, scoring
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import (
    FINAL,
    FINAL_MODELS,
    MOST_PEERS,
    VALIDATION,
    WEIGHTS,
    Models,
    Result,
    State,
    Stop,
    Task,
)
from wardgate_fedavg.schedule import Schedule

Replies = Mapping[str, api.AnalysisReply]
LEAST_GAIN, CLEARLY_WORSE = 0.001, 0.02  # shares of the validation loss
# These follow from the frozen cohort, so asking the site to train again would only waste its day.
LASTING = (api.THIN_CLASS.name, api.TOO_FEW.name, api.TOO_RICH.name, "number-per-patient")
MISFIT = "its weights did not fit the study's model, and were refused"


def final_names(layout: Layout) -> tuple[str, ...]:
    return (*FINAL_MODELS, "Federated, " + ("equal weights" if layout.options.weighting == "size" else "by size"))


_SIMPLIFY = "Use fewer predictors, or invite larger sites."
_REMEDIES = {
    api.THIN_CLASS.name: "Check how the outcome is coded, combine its rare levels, or invite larger sites.",
    "memorised": "Check that no predictor gives the outcome away, or use a smaller model.",
}


def _reasons(result: Result) -> dict[str, str]:
    return {site: api.reason_for(rule) for site, rule in result.sat_out.items()} | dict.fromkeys(result.refused, MISFIT)


class Coordinator:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.options, self.schedule = layout, layout.options, Schedule(layout)

    def start(self) -> api.Ask:
        task = Task(weights=self.layout.first_weights(), trainers=self.schedule.trainers(1, ()))
        if not task.trainers:
            raise api.Refusal("Every site is kept for evaluation only. Leave at least one to train the model.")
        return api.Ask(task, State(task=task))

    def combine(self, state: State, replies: Replies) -> api.Ask | api.Done:
        if state.result.rounds:
            state = self._scored(state, replies)
        elif state.asked == 1:
            state = state.replace(result=self._described(state.result, replies))
        if state.result.stop:
            return self._done(state.result.replace(final=ev.collect(replies, FINAL, final_names(self.layout))))
        before = len(state.result.rounds)
        state = self._trained(state, replies)
        if len(state.result.rounds) > before:
            stop = self._stop(state)
        elif self.options.participation < 1 and state.asked < self.schedule.most_rounds and self._next(state):
            stop = None
        elif before:
            stop = "no-replies"
        else:
            raise self._nobody_trained(state.result)
        return self._finish(state, stop) if stop else self._ask(state)

    def _described(self, result: Result, replies: Replies) -> Result:
        names, outcome = self.schedule.summarised, self.options.outcome
        summary = api.summaries.gather(self.layout.design, replies, names)
        if isinstance(self.layout.outcome, api.Category):
            counts = summary.tallies[outcome].counts[:, :-1].tolist()
            result = result.replace(classes=dict(zip(summary.sites, map(tuple, counts), strict=True)))
        if not self.options.by_degree or not summary.sites:
            return result
        largest = summary.sites[summary.sizes.argmax()]
        benchmark = self.options.benchmark if self.options.benchmark in summary.sites else largest
        return result.replace(benchmark=benchmark, degrees=api.summaries.degrees_from(summary, benchmark))

    def _scored(self, state: State, replies: Replies) -> State:
        """Scores ride with a later reply than the weights that they judge."""
        result, validation = state.result, ev.collect(replies, VALIDATION, ("latest", "best"))
        *earlier, last = scoring.with_test_scores(result.rounds, state.task, replies)
        if not last.validation.sites:
            last = last.replace(validation=validation)
            # The best model is scored again beside the new one, since other sites may have replied this time.
            sites = validation.reporting("loss", 0, sites=validation.reporting("loss", 1) if result.chosen else None)
            loss, best = validation.loss(0, sites), validation.loss(1, sites) if result.chosen else None
            if loss is not None and not result.stop:
                gained = best is None or loss < best - LEAST_GAIN * abs(best)
                result = result.replace(chosen=len(result.rounds)) if gained else result
                worse = best is not None and loss > best + CLEARLY_WORSE * abs(best)
                state = state.replace(stale=0 if gained else state.stale + 1, worse=worse)
        return state.replace(result=result.replace(rounds=(*earlier, last)))

    def _trained(self, state: State, replies: Replies) -> State:
        layout, result, task = self.layout, state.result, state.task
        sent = {site: replies[site].outputs.get(WEIGHTS) for site in task.trainers if site in replies}
        fresh = {
            site: one
            for site, one in sent.items()
            if isinstance(one, api.WeightsOutput) and averaging.fits(one, layout)
        }
        result = result.replace(
            refused={site: len(result.rounds) + 1 for site in sent if sent[site] and site not in fresh}
            | result.refused,
            sat_out=result.sat_out | {site: reply.sits_out for site, reply in replies.items() if reply.sits_out},
        )
        if not fresh:
            return state.replace(result=result)
        latest = dict(sorted((state.latest | fresh).items()))
        peers = sorted(fresh, key=lambda site: -fresh[site].patients)[: MOST_PEERS * self.options.cross_evaluate]
        new = averaging.average(layout, task.weights, fresh, latest).replace(peers=tuple(sorted(peers)))
        result = result.replace(
            rounds=(*result.rounds, new),
            patients={site: one.patients for site, one in latest.items()},
            learned=tuple(np.sum([one.learned for one in latest.values()], axis=0).tolist()),
            no_reference=self._no_reference(latest),
        )
        models = Models(round=len(result.rounds), federated=new.weights, peers={s: fresh[s].flat for s in new.peers})
        to_score = (models,) if self.schedule.tests else ()
        task = Task(
            round=len(result.rounds) + 1,
            weights=new.weights,
            momentum=averaging.next_momentum(layout, task.momentum, task.weights, fresh),
            degrees=result.degrees,
            best=result.weights if result.chosen else None,
            to_score=to_score,
        )
        return state.replace(task=task, result=result, latest=latest, models=state.models + to_score)

    def _no_reference(self, latest: averaging.Sent) -> tuple[str, ...]:
        names = np.array([column.variable for column in self.layout.inputs])
        had = {name for one in latest.values() for name in names[list(one.learned)] if name not in one.no_reference}
        return tuple(name for name in self.options.predictors if name not in had)

    def _nobody_trained(self, result: Result) -> api.Refusal:
        told = " ".join(f"{site} sat out because {why}." for site, why in sorted(_reasons(result).items())[:5])
        remedies = dict.fromkeys(_REMEDIES.get(rule, _SIMPLIFY) for rule in sorted(result.sat_out.values()))
        return api.Refusal(f"No site could train the model. {told} {' '.join(remedies) or _SIMPLIFY}")

    def _stop(self, state: State) -> Stop | None:
        rounds = state.result.rounds
        everyone = set(self.schedule.sites) <= {*state.latest, *_reasons(state.result)}
        change = rounds[-1].change
        if everyone and len(rounds) > 1 and change is not None and change < (self.options.tolerance or 0):
            return "settled"
        if state.stale >= self.options.patience:
            return "no-gain"
        return "most-rounds" if state.asked >= self.schedule.most_rounds else None

    def _next(self, state: State) -> tuple[str, ...]:
        unable = [site for site, rule in state.result.sat_out.items() if rule in LASTING]
        return self.schedule.trainers(state.asked + 1, unable)

    def _ask(self, state: State) -> api.Ask:
        task = state.task.replace(trainers=self._next(state))
        return api.Ask(
            task,
            state.replace(task=task, asked=state.asked + 1),
            sites=(*task.trainers, *self.layout.design.evaluate_only),
        )

    def _finish(self, state: State, stop: Stop) -> api.Ask | api.Done:
        result = state.result
        # Consensus approaches the pooled fit, which a small validation part should not overrule.
        go_back = state.worse and self.options.algorithm != "consensus"
        result = result.replace(stop=stop, chosen=result.chosen if go_back else len(result.rounds))
        if not self.schedule.scored_part:
            return self._done(result)
        reweighted = result.rounds[result.chosen - 1].reweighted if len(result.patients) > 1 else None
        task = state.task.replace(
            trainers=(), momentum=None, best=None, to_score=state.models, final=result.weights, reweighted=reweighted
        )
        return api.Ask(task, State(task=task, result=result), evaluates_only=True)

    def _done(self, result: Result) -> api.Done:
        waiting = self.schedule.sites if self.options.participation < 1 else ()
        left_out = dict.fromkeys(waiting, "it trained in none of the rounds, for which sites took turns") | _reasons(
            result
        )
        return api.Done(result, tuple(result.patients), self.layout.predictor(result.weights), left_out)
