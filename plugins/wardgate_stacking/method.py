"""The method's steps: base models, then sums for the meta-model, then an evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wardgate import api
from wardgate_stacking import adapting, comparing, presenting, terms, variants
from wardgate_stacking.base_models import BaseModels
from wardgate_stacking.meta import MAX_SCORES, MAX_STEPS, MetaModel
from wardgate_stacking.options import MAX_TERMS, Options
from wardgate_stacking.stack import Kept, Progress, Stack, Stacked, unlearned_levels
from wardgate_stacking.step import Derivatives

OUTCOMES, ALL_OUTCOMES, EVALUATION = "outcomes", "outcomes in total", "evaluation"  # slots


class Stacking(api.Method[Options, Progress, Progress, Stacked]):
    """Large sites train boosted trees, and all sites' patients teach the network how to combine and correct them.

    It predicts an outcome with two levels or ordered grades, usually in two exchanges and one more to evaluate.
    """

    title = "Stacking"
    version = "2.0"
    question = "prediction"
    usual_exchanges = 3
    Options = Options
    Task = Progress
    State = Progress
    Result = Stacked
    Kept = Kept

    @classmethod
    def warm_up(cls, options: api.Record) -> None:
        import lightgbm  # noqa: F401

    @property
    def _labels(self) -> dict[int, str]:
        return presenting.level_labels(self.options, self.design)

    @property
    def _has_test_part(self) -> bool:
        return self.design.split.has("test") or bool(self.design.evaluate_only)

    @property
    def _numbers(self) -> list[str]:
        return terms.unscaled_numbers(self.options, self.design)

    def plan(self) -> api.Plan:
        options = self.options
        options.check(self.design)
        names, purpose = (options.outcome, *options.predictors), f"Patients by {self.design.label(options.outcome)}"
        counts = api.Slot(kind="counts", purpose=purpose, variables=names[:1], exchanges=(1,), required=False)
        slots = {OUTCOMES: counts, ALL_OUTCOMES: counts.replace(exchanges=(2,), total=True)}
        of_numbers = api.summaries.slots(self.design, self._numbers)
        slots |= {name: slot for name, slot in of_numbers.items() if slot.kind == "moments"}
        for level, label in self._labels.items():
            slot = api.Slot(kind="forest", purpose=f"Decision trees for {label}", variables=names, required=False)
            slots[f"trees {level}"] = slot.replace(exchanges=(1,), size=options.trees, shape=(2**options.depth,))
            slots[f"sums {level}"] = slot.replace(
                kind="score-sums",
                purpose=f"Sums of how well the sites' trees and the predictors predict {label}",
                exchanges=tuple(range(2, 2 + MAX_STEPS)),
                size=MAX_SCORES + len(options.site_traits),
                shape=(MAX_TERMS,),
                total=True,
            )
        if self._has_test_part:
            slots |= api.evaluation.slots(
                EVALUATION,
                "How well the models predict for the test patients",
                (*names, options.baseline or options.outcome),
                size=variants.MAX_MODELS,
                exchanges=range(3, 3 + MAX_STEPS),
            )
        exchanges = 1 + MAX_STEPS + self._has_test_part
        return api.Plan(slots=slots, exchanges=exchanges, needs=api.Needs(outcomes=(options.outcome,)))

    def start(self) -> api.Ask:
        return api.Ask(Progress(), Progress())

    def answer(self, task: Progress, site: api.Site) -> api.Answer:
        if task.fitted:
            scores = variants.scores(variants.at_site(task.stacks, site.name, self.options), self.options)
            scores = scores.replace(shares=task.outcomes)
            return api.Answer(api.evaluation.drafts(EVALUATION, scores, site.name, self.design))
        if site.name in self.design.evaluate_only and site.name not in self.design.members:
            return api.Answer()
        if not task.stacks:
            return self._trees(site)
        drafts: dict[str, api.Draft] = {
            f"sums {stack.level}": MetaModel(stack, self.options, self.design).draft(site.name, stack.out_of_fold(site))
            for stack in task.stacks
            if stack.current
        }
        if not task.steps:
            drafts[ALL_OUTCOMES] = api.Counts(variables=(self.options.outcome,))
        return api.Answer(drafts)

    def _trees(self, site: api.Site) -> api.Answer:
        outcome = self.options.outcome
        drafts: dict[str, api.Draft | Sequence[api.Draft]] = {OUTCOMES: api.Counts(variables=(outcome,))}
        of_numbers = api.summaries.drafts(site.cohort, self._numbers)
        drafts |= {name: draft for name, draft in of_numbers.items() if isinstance(draft, api.Moments)}
        codes = site.cohort.train.only(outcome).having(outcome).first.codes(outcome)
        # The gate refuses all of these too, and in the same words. This only saves training.
        thin = [level for level in self._labels if np.bincount(codes >= level, minlength=2).min() < site.cohort.k]
        levels, folds = [level for level in self._labels if level not in thin], {}
        if levels:
            models = BaseModels(site, self.options)
            for level in levels:
                drafts[f"trees {level}"], folds[level] = models.fit(level)
        return api.Answer(drafts, [f"trees {level}" for level in thin], Kept(folds=folds))

    def combine(self, state: Progress, replies: api.Replies) -> api.Ask | api.Done:
        if not state.stacks:
            lines = terms.narrow_lines(api.summaries.gather(self.design, replies, self._numbers))
            state = Progress(stacks=tuple(self._gather(level, replies).replace(lines=lines) for level in self._labels))
            return api.Ask(state, state)
        if state.fitted:
            names = variants.names(state.stacks, self.options)
            return self._done(state, api.evaluation.collect(replies, EVALUATION, names, self.design))
        counts = replies.totals.get(ALL_OUTCOMES)
        if isinstance(counts, api.CountsOutput):
            state = state.replace(outcomes=tuple(counts.counts[:-1].clip(1).tolist()))
        steps = state.steps + 1
        stacks = tuple(self._fit(stack, replies, steps) if stack.current else stack for stack in state.stacks)
        state = state.replace(stacks=stacks, steps=steps)
        done = self._done(state, api.evaluation.Evaluation())
        if state.fitted and not self._has_test_part:
            return done
        return api.Ask(state, state, evaluates_only=state.fitted, provisional=done)

    def _gather(self, level: int, replies: api.Replies) -> Stack:
        """A model on other variables would be blocked at every site that it was passed on to."""
        sent = {}
        for site, reply in replies.items():
            output = reply.outputs.get(f"trees {level}")
            if not isinstance(output, api.TreesOutput) or output.patients <= 0:
                continue
            if output.forest.features and output.forest.uses <= set(self.options.predictors):
                sent[site] = output
        forests = tuple(output.forest for output in sent.values())
        stack = Stack(
            level=level,
            sites=tuple(sent),
            forests=forests,
            patients=[output.patients for output in sent.values()],
            predictors=terms.choose_predictors(forests, self.options, self.design),
        )
        if not forests and not stack.predictors:
            raise api.Refusal(
                f"No site is large enough to send trees for {self._labels[level]}, and case_mix names no predictor. "
                "Remove case_mix, so that the model can be fitted from all the sites' sums."
            )
        return stack.replace(current=MetaModel(stack, self.options, self.design).start())

    def _fit(self, stack: Stack, replies: api.Replies, steps: int) -> Stack:
        slot = f"sums {stack.level}"
        total = replies.totals.get(slot)
        if not isinstance(total, api.ScoreSumsOutput) or not total.variances[0].all():
            raise api.Refusal(
                f"Too few training patients are with or without {self._labels[stack.level]} to fit a model. "
                "Combine rare levels of the outcome, or invite more sites."
            )
        derivatives = Derivatives(total.gradient, total.hessian, *total.variances, np.array(stack.current))
        has_term = total.term_patients.values >= total.figures.k
        sites = [site for site in replies.covered[slot] if self._has_contributed(site, replies[site].outputs.get(slot))]
        return MetaModel(stack, self.options, self.design).fit(derivatives, has_term, sites, is_last=steps == MAX_STEPS)

    def _has_contributed(self, site: str, output: object) -> bool:
        """By site, one with too few events sends its size and no sums."""
        is_hidden = isinstance(output, api.ScoreSumsOutput) and not output.variances[0].any()
        return site not in self.design.evaluate_only and not is_hidden

    def _done(self, state: Progress, evaluation: api.evaluation.Evaluation) -> api.Done:
        contributors = sorted({site for stack in state.stacks for site in (*stack.sites, *stack.informed)})
        model = variants.predictor(self.options, (stack.stacked() for stack in state.stacks))
        model = model.replace(unlearned=unlearned_levels(state.stacks))
        return api.Done(
            Stacked(stacks=state.stacks, evaluation=evaluation, patients=sum(state.outcomes)), contributors, model
        )

    def present(self, result: Stacked, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        return presenting.blocks(result, self.options, self.design)

    def summarise(self, result: Stacked) -> Mapping[str, Any]:
        return presenting.summary(result, self.options, self.design)

    def methods_text(self, result: Stacked) -> str:
        return presenting.methods_text(result, self.options)

    def adapt(self, result: Stacked, site: api.Site) -> api.Adapted:
        options = self.options
        copies = (adapting.adapt(stack, options.outcome, site, stack.out_of_fold(site)) for stack in result.stacks)
        adapted = variants.predictor(options, copies).replace(unlearned=unlearned_levels(result.stacks))
        models: dict[str, api.Predictor | None] = {variants.ADAPTED_HERE: adapted}
        for name in (variants.STACKED, variants.OWN):
            models[name] = variants.model(name, result.stacks, site.name, options)
        shown = api.evaluation.local_blocks(variants.scores(models, options), site.cohort, [*models])
        return api.Adapted(adapted, shown)

    def compare(
        self, result: Stacked, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
    ) -> api.Comparison:
        return comparing.compare(result, sites, adapted, self.options, self.design)
