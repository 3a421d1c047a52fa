"""Exact figures from rows: a site's own, which stay there, and a rehearsal's, over all the sites' patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from wardgate_gate.scoring.exact import exact_sheets
from wardgate_gate.scoring.figures import MAIN
from wardgate_gate.scoring.material import Material
from wardgate_gate.scoring.sheets import ScoresOutput, Sheet
from wardgate_gate.statistics.scores import Scores

from wardgate.blocks import Block, Text
from wardgate.evaluation.collected import Evaluation
from wardgate.evaluation.presenting import blocks_of
from wardgate.evaluation.view import View
from wardgate.evaluation.wording import SetName, level_label, set_title, validation_sets
from wardgate.methods.design import Design
from wardgate_gate.cohort.frozen import Cohort


def local(draft: Scores, cohort: Cohort) -> ScoresOutput:
    """Nothing is rounded or withheld. A part without patients has no sheets."""
    material = draft.material(cohort)
    training = draft.material(cohort, "train") if draft.detail == "full" else None
    sheets = exact_sheets(material, training, draft.detail, draft.interval) if len(material) else []
    return draft.output(material, sheets, list(material.events))


def local_blocks(draft: Scores, cohort: Cohort, names: Sequence[str]) -> list[Block]:
    output = local(draft, cohort)
    if not output.sheets:
        return [Text(text=f"This site has no {draft.part} patients with a known outcome to evaluate on.", tone="note")]
    title = f"This site's {output.patients:,} {'training' if draft.part == 'train' else draft.part} patients"
    evaluation = Evaluation(names=tuple(names), sites={title: output})
    return blocks_of(View(evaluation, cohort.variables[draft.outcome], {title: [title]}, exact=True))


@dataclass(frozen=True)
class Pooled:
    """Its evaluation has validation sets in the place of sites."""

    evaluation: Evaluation
    design: Design
    sets: tuple[SetName, ...] = ()
    incomplete: tuple[str, ...] = ()  # the models that only some of a set's sites have

    def auc(self, model: int = 0, level: int | None = None, among: SetName = "all") -> float | None:
        found = self.evaluation.site_auc(among, model, level)
        return found.value if found else None

    def summary(self) -> dict[str, dict[str, dict[str, float]]]:
        """Set → model → level → AUC. For a number, the root mean squared error."""
        entries: dict[str, dict[str, dict[str, float]]] = {}
        for name, output in self.evaluation.sites.items():
            for sheet in output.sheets:
                if found := self.evaluation.figure(
                    "mse" if output.scaling else "auc", sheet.model, sheet.level, [name]
                ):
                    label = level_label(self.design.variables[output.outcome], sheet.level)
                    entries.setdefault(name, {}).setdefault(self.evaluation.names[sheet.model], {})[label] = round(
                        found.value, 6
                    )
        return entries

    def blocks(self) -> list[Block]:
        if not self.sets:
            return []
        first = self.evaluation.sites["all"]
        sets: dict[str, list[str]] = {set_title(name, self.design, first.part): [name] for name in self.sets}
        shown = blocks_of(View(self.evaluation, self.design.variables[first.outcome], sets, exact=True))
        note = (
            f"Only some sites have {', '.join(self.incomplete)}. Such a model's figures, and its paired difference, "
            "are for those sites' patients."
        )
        titled = [b if isinstance(b, Text) else b.replace(title=f"{b.title}, from all the rows") for b in shown]
        return titled + [Text(text=note, tone="note")] * bool(self.incomplete)


def pooled(drafts: Mapping[str, Scores], cohorts: Mapping[str, Cohort], names: Sequence[str], design: Design) -> Pooled:
    """Each site's patients are scored by that site's draft, so a position may hold each site's own model."""
    materials = {site: found for site, draft in drafts.items() if len(found := draft.material(cohorts[site]))}
    if not materials:
        return Pooled(Evaluation(names=tuple(names)), design)
    draft = drafts[next(iter(materials))]
    training = [one.material(cohorts[site], "train") for site, one in drafts.items() if one.detail == "full"]
    sets = validation_sets(design, draft.part, materials)
    outputs: dict[str, ScoresOutput] = {
        name: _output(draft, [materials[site] for site in sites], training) for name, sites in sets.items()
    }
    outputs["all"] = _output(draft, [*materials.values()], training) if len(sets) > 1 else outputs[next(iter(sets))]
    incomplete = tuple(
        label
        for model, label in enumerate(names)
        if any(len({model in materials[site].predictions for site in sites}) > 1 for sites in sets.values())
    )
    return Pooled(Evaluation(names=tuple(names), sites=outputs), design, tuple(sets), incomplete)


def _joined(materials: Sequence[Material], models: Sequence[int]) -> Material | None:
    """The patients of the sites that have all these models."""
    having = [one for one in materials if one.predictions.keys() >= set(models)]
    if not having:
        return None
    baselines = [one.baseline for one in having if one.baseline is not None]
    return replace(
        having[0],
        outcomes=np.concatenate([one.outcomes for one in having]),
        baseline=np.concatenate(baselines) if baselines else None,
        predictions={model: np.concatenate([one.predictions[model] for one in having]) for model in models},
    )


def _output(draft: Scores, materials: Sequence[Material], training: Sequence[Material]) -> ScoresOutput:
    together: dict[tuple[bool, ...], list[int]] = {}  # models that the same sites have are scored at once
    for model in sorted({model for one in materials for model in one.predictions}):
        together.setdefault(tuple(model in one.predictions for one in materials), []).append(model)
    sheets: list[Sheet] = []
    for models in together.values():
        paired = all(MAIN in one.predictions for one in materials if models[0] in one.predictions)
        scored = sorted({MAIN, *models}) if paired else models
        if material := _joined(materials, scored):
            found = exact_sheets(material, _joined(training, scored), draft.detail, draft.interval)
            sheets += [sheet for sheet in found if sheet.model in models]
    everyone = _joined(materials, [])
    assert everyone is not None
    return draft.output(everyone, sheets, list(everyone.events))
