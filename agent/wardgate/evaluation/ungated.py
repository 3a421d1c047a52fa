"""Exact figures from rows: a site's own, which stay there, and a rehearsal's, over all the sites' patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wardgate.display.blocks import Block, Text
from wardgate.evaluation.exact import exact_performance
from wardgate.evaluation.presenting import blocks_of
from wardgate.evaluation.results import MAIN, Evaluation, ModelResult, Performance, SetName
from wardgate.evaluation.view import View
from wardgate.evaluation.wording import level_label, set_title, validation_sets
from wardgate.study.design import Design
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.models.predictions import Predictions, levels_of
from wardgate_gate.statistics.evaluation import Scores


def _predictions(draft: Scores, cohort: Cohort, part: Part) -> Predictions:
    return Predictions.of(cohort.parts[part], draft.outcome, draft.baseline, draft.predictors)


def local(draft: Scores, cohort: Cohort) -> Performance:
    """Nothing is noisy or withheld. A part without patients has no results."""
    training = _predictions(draft, cohort, "train") if draft.detail == "full" else None
    return exact_performance(draft, _predictions(draft, cohort, draft.part), training)


def local_blocks(draft: Scores, cohort: Cohort, names: Sequence[str]) -> list[Block]:
    scored = local(draft, cohort)
    if not scored.results:
        return [Text(text=f"This site has no {draft.part} patients with a known outcome to evaluate on.", tone="note")]
    title = f"This site's {scored.patients:,} {'training' if draft.part == 'train' else draft.part} patients"
    return blocks_of(View(tuple(names), cohort.variables[draft.outcome], {title: scored}, exact=True))


@dataclass(frozen=True)
class Pooled:
    """Its evaluation has each validation set, and "all" of them together."""

    evaluation: Evaluation
    design: Design
    incomplete: tuple[str, ...] = ()  # the models that only some of a set's sites have

    def auc(self, model: int = MAIN, level: int | None = None, among: SetName = "all") -> float | None:
        found = self.evaluation.auc(model, level, among)
        return found.value if found else None

    def summary(self) -> dict[str, dict[str, dict[str, float]]]:
        """Set → model → level → AUC. For a number, the root mean squared error."""
        entries: dict[str, dict[str, dict[str, float]]] = {}
        for name, scored in self.evaluation.sets.items():
            for result in scored.results:
                found = result.figures.get("mse" if scored.scaling else "auc")
                if found:
                    by_level = entries.setdefault(name, {}).setdefault(self.evaluation.names[result.model], {})
                    by_level[level_label(self.design.variables[scored.outcome], result.level)] = round(found.value, 6)
        return entries

    def blocks(self) -> list[Block]:
        """The comparison of the models stays in the report's body. The detail repeats the study's, so it is folded."""
        sets = self.evaluation.sets
        if not sets:
            return []
        titled = {set_title(name, self.design, scored.part): scored for name, scored in sets.items() if name != "all"}
        view = View(self.evaluation.names, self.design.variables[sets["all"].outcome], titled, exact=True)
        shown: list[Block] = []
        for block in blocks_of(view):
            if not isinstance(block, Text):
                block = block.replace(title=f"{block.title}, from all the rows")
            shown.append(block.replace(place="appendix" if shown else "main"))
        if self.incomplete:
            note = (
                f"Only some sites have {', '.join(self.incomplete)}. Such a model's figures, and its paired "
                "difference, are for those sites' patients."
            )
            shown.append(Text(text=note, tone="note"))
        return shown


def pooled(drafts: Mapping[str, Scores], cohorts: Mapping[str, Cohort], names: Sequence[str], design: Design) -> Pooled:
    """Each site's patients are scored by that site's draft, so a position may hold each site's own model."""
    predicted = {site: _predictions(draft, cohorts[site], draft.part) for site, draft in drafts.items()}
    found = {site: predictions for site, predictions in predicted.items() if len(predictions)}
    if not found:
        return Pooled(Evaluation(names=tuple(names)), design)
    draft = drafts[next(iter(found))]
    training = [_predictions(drafts[site], cohorts[site], "train") for site in drafts if draft.detail == "full"]
    groups = validation_sets(design, draft.part, found)
    sets = {name: _scored(draft, [found[site] for site in sites], training) for name, sites in groups.items()}
    sets["all"] = _scored(draft, [*found.values()], training) if len(sets) > 1 else next(iter(sets.values()))
    incomplete = tuple(
        label
        for model, label in enumerate(names)
        if any(len({model in found[site].by_model for site in sites}) > 1 for sites in groups.values())
    )
    levels = tuple(levels_of(design.variables[draft.outcome]))
    return Pooled(Evaluation(names=tuple(names), sets=sets, levels=levels), design, incomplete)


def _joined(parts: Sequence[Predictions], models: Sequence[int]) -> Predictions | None:
    """The patients of the sites that have all these models."""
    having = [part for part in parts if part.by_model.keys() >= set(models)]
    if not having:
        return None
    baselines = [part.baseline for part in having if part.baseline is not None]
    return replace(
        having[0],
        outcomes=np.concatenate([part.outcomes for part in having]),
        baseline=np.concatenate(baselines) if baselines else None,
        by_model={model: np.concatenate([part.by_model[model] for part in having]) for model in models},
    )


def _scored(draft: Scores, parts: Sequence[Predictions], training: Sequence[Predictions]) -> Performance:
    together: dict[tuple[bool, ...], list[int]] = {}  # models that the same sites have are scored at once
    for model in sorted({model for part in parts for model in part.by_model}):
        together.setdefault(tuple(model in part.by_model for part in parts), []).append(model)
    results: list[ModelResult] = []
    for models in together.values():
        is_paired = all(MAIN in part.by_model for part in parts if models[0] in part.by_model)
        needed = sorted({MAIN, *models}) if is_paired else models
        joined = _joined(parts, needed)
        if joined:
            found = exact_performance(draft, joined, _joined(training, needed))
            results += [result for result in found.results if result.model in models]
    everyone = _joined(parts, [])
    assert everyone is not None
    return exact_performance(draft, everyone, None).replace(results=tuple(results), sites=len(parts))
