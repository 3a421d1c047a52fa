"""The method's steps: base models, then sums for the meta-model, then an evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

from wardgate import api
from wardgate_stacking import adapting, case_mix, comparing, lineup, meta, presenting
from wardgate_stacking.boosting import Trainer, load_lightgbm, shorter_and_shorter
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Folds, Kept, Network, Progress, Stack, Stacked


class Stacking(api.Method[Options, Network, Progress, Stacked]):
    """Each site trains boosted trees on its own patients, and the network learns how to combine them from sums.

    It predicts an outcome with two levels or ordered grades, in two exchanges and one more to evaluate.
    """

    title = "Stacking"
    Options = Options
    Task = Network
    State = Progress
    Result = Stacked
    Kept = Kept

    @classmethod
    def warm_up(cls) -> None:
        load_lightgbm()

    @property
    def _labels(self) -> dict[int, str]:
        return presenting.level_labels(self.options, self.design)

    @property
    def _has_test_part(self) -> bool:
        return self.design.split.has("test") or bool(self.design.evaluate_only)

    def plan(self) -> api.Plan:
        options = self.options
        options.check(self.design)
        names, slots = (options.outcome, *options.predictors), case_mix.slots(self.design, options.counted)
        for level, label in self._labels.items():
            slot = api.Slot(kind="forest", purpose=f"Decision trees for {label}", variables=names, required=False)
            slots[f"trees {level}"] = slot.replace(exchanges=(1,), size=options.trees, shape=(2**options.depth,))
            slots[f"sums {level}"] = slot.replace(
                kind="score-sums",
                purpose=f"Sums of how well the sites' models predict {label}",
                exchanges=(2,),
                size=max(len(self.design.sites), 1),
            )
        if self._has_test_part:
            slots |= lineup.slots(options)
        return api.Plan(slots=slots, exchanges=2 + self._has_test_part, needs=api.Needs(outcomes=(options.outcome,)))

    def start(self) -> api.Ask:
        return api.Ask(Network(), Progress())

    def answer(self, task: Network, site: api.Site) -> api.Answer:
        if task.fitted:
            is_tested = self.design.has_part(site.name, "test")
            return api.Answer(lineup.drafts(task.stacks, site.name, self.options) if is_tested else {})
        if site.name in self.design.evaluate_only:
            return api.Answer()
        levels = api.patient_thresholds(site.cohort, self.options.outcome)
        slot = "sums" if task.stacks else "trees"
        rule = api.TOO_FEW if site.cohort.train.patients < site.cohort.k else api.THIN_CLASS
        skipped = {f"{slot} {level}": rule.name for level in self._labels if level not in levels}
        if not levels:
            return api.Answer(skipped=skipped)
        if not task.stacks:
            return self._trees(levels, site, skipped)
        drafts = {
            f"sums {stack.level}": meta.drafts(stack, self.options.outcome, site, stack.out_of_fold(site))
            for stack in task.stacks
            if stack.level in levels
        }
        return api.Answer(drafts, skipped)

    def _trees(self, levels: Sequence[int], site: api.Site, skipped: Mapping[str, str]) -> api.Answer:
        options, rows = self.options, site.cohort.for_model(self.options.outcome).first
        trainer = Trainer(rows, options.predictors, site.cohort.k, site.rng)
        drafts: dict[str, api.Draft | Sequence[api.Draft]] = {**case_mix.drafts(site.cohort, options.counted)}
        folds = {}
        for level in levels:
            events = rows.codes(options.outcome) >= level
            forest = trainer.fit(events, options)
            offered = shorter_and_shorter(forest)
            drafts[f"trees {level}"] = [api.Trees(outcome=options.outcome, level=level, forest=one) for one in offered]
            splitting = int((forest.feature[forest.roots] != api.LEAF).sum())
            folds[level] = Folds(trees=splitting, forests=trainer.out_of_fold(events, options, len(forest.roots)))
        return api.Answer(drafts, skipped, Kept(folds=folds))

    def combine(self, state: Progress, replies: Mapping[str, api.AnalysisReply]) -> api.Ask | api.Done:
        network = state.network
        if not network.stacks:
            network = Network(stacks=tuple(self._gather(level, replies) for level in self._labels))
            mix = case_mix.CaseMix.of(self.design, replies, self.options.counted)
            return api.Ask(network, Progress(network=network, case_mix=mix))
        if network.fitted:
            return self._done(state, lineup.collect(replies, self.options))
        stacks = []
        for stack in network.stacks:
            sent = {site: reply.outputs.get(f"sums {stack.level}") for site, reply in replies.items()}
            sums = {site: one for site, one in sent.items() if isinstance(one, api.ScoreSumsOutput)}
            stacks.append(meta.fit(stack, sums, state.case_mix, self.options, self.design))
        state = state.replace(network=Network(stacks=tuple(stacks)))
        if self._has_test_part:
            return api.Ask(state.network, state, evaluates_only=True)
        return self._done(state, api.evaluation.Evaluation())

    def _gather(self, level: int, replies: Mapping[str, api.AnalysisReply]) -> Stack:
        """A model on other variables would be blocked at every site that it was passed on to."""
        sent = {
            site: one
            for site, reply in replies.items()
            if isinstance(one := reply.outputs.get(f"trees {level}"), api.TreesOutput)
            and one.patients > 0
            and one.forest.uses <= set(self.options.predictors)
        }
        if not any(one.forest.features for one in sent.values()):
            raise api.Refusal(
                f"No site could release a model of {self._labels[level]}: each needs enough training patients with "
                "and without it. Combine rare levels of the outcome, or invite larger sites."
            )
        forests, patients = tuple(one.forest for one in sent.values()), [one.patients for one in sent.values()]
        return Stack(level=level, sites=tuple(sent), forests=forests, patients=patients)

    def _done(self, state: Progress, evaluation: api.evaluation.Evaluation) -> api.Done:
        network = state.network
        contributors = sorted({site for stack in network.stacks for site in (*stack.sites, *stack.informed)})
        model = lineup.predictor(self.options, (stack.stacked() for stack in network.stacks))
        return api.Done(
            Stacked(stacks=network.stacks, case_mix=state.case_mix, evaluation=evaluation), contributors, model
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
        adapted, network = lineup.predictor(options, copies), lineup.at_site(result.stacks, site.name, options)
        models = {
            lineup.ADAPTED_HERE: adapted,
            lineup.STACKED: network[lineup.STACKED],
            lineup.OWN: network[lineup.OWN],
        }
        return api.Adapted(adapted, api.evaluation.local_blocks(lineup.scores(models, options), site.cohort, [*models]))

    def compare(
        self, result: Stacked, sites: Mapping[str, api.Site], adapted: Mapping[str, api.Predictor]
    ) -> api.Comparison:
        return comparing.compare(result, sites, adapted, self.options, self.design)
