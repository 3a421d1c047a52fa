"""The effect of one predictor, the exposure, in each level of a category."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from wardgate.display.blocks import Block
from wardgate.modelling.inference import Coefficient, WaldTest, contrast, tests
from wardgate.modelling.presenting import Line, coefficient_table, forest_plot, lines
from wardgate.modelling.terms import Predictors, Terms, as_terms
from wardgate_gate.arrays import Array
from wardgate_gate.record import Record


class Subgroups(Record):
    variable: str
    effects: dict[str, tuple[Coefficient, ...]]  # level → the exposure's coefficients there
    thin: tuple[str, ...]  # the levels whose effects have noise
    interaction: WaldTest | None


def with_interaction(predictors: Predictors, exposure: str, variable: str) -> Predictors:
    """The model behind the subgroups of this variable."""
    others = [term for term in as_terms(predictors) if set(term) not in ({variable}, {exposure, variable})]
    return (*others, variable, (exposure, variable))


def subgroup_effects(
    terms: Terms,
    exposure: str,
    variable: str,
    estimates: Array,
    covariance: Array,
    *,
    held: Collection[int],
    thin: Collection[int],
    df: float | None = None,
) -> Subgroups:
    """From the fit of `with_interaction`. `held` and `thin` are positions among its columns."""
    levels, mains = terms.design.category(variable, "subgroups").levels, terms.positions[(exposure,)]
    interactions = np.reshape(terms.positions[exposure, variable], (len(mains), -1)).tolist()
    effects: dict[str, tuple[Coefficient, ...]] = dict.fromkeys(levels, ())
    thin_levels = set()
    for main, others in zip(mains, interactions, strict=True):
        for level, positions in zip(levels, [[main], *([main, other] for other in others)], strict=True):
            # An interaction that is held leaves two levels with one estimate, and which is whose cannot be told.
            is_mixed = level == levels[0] and any(other in held for other in others)
            if is_mixed or any(at in held for at in positions):
                continue
            weights = terms.to_data[positions].sum(axis=0)
            effects[level] += (contrast(terms.labels[main], weights, estimates, covariance, df),)
            if any(at in thin for at in positions):
                thin_levels.add(level)
    by_term = {test.term: test for test in tests(terms, estimates, covariance, skip=held, df=df)}
    return Subgroups(
        variable=variable,
        effects=effects,
        thin=tuple(level for level in levels if level in thin_levels),
        interaction=by_term.get(f"{exposure}:{variable}"),
    )


def subgroup_blocks(
    terms: Terms, exposure: str, found: Sequence[Subgroups], measure: str, *, ratio: bool
) -> list[Block]:
    """The table and the forest plot. `terms` are the main model's."""
    label, rows = terms.design.label, []
    has_several = len(terms.positions[(exposure,)]) > 1
    title = f"{label(exposure)}, by subgroup"
    for group in found:
        for level, effects in group.effects.items():
            name, term = f"{label(group.variable)}: {level}", (exposure, group.variable)
            estimated = [line for line in lines(terms, effects) if line.coefficient]
            for line in estimated:
                full_name = f"{name}, {line.name}" if has_several else name
                rows.append(replace(line, name=full_name, term=term, is_thin=level in group.thin))
            if not estimated:
                rows.append(Line(name, note="too few patients", term=term))
            elif not has_several:
                title = f"{estimated[0].name}, by subgroup"
    interactions = [group.interaction for group in found if group.interaction]
    table = coefficient_table(title, measure, rows, ratio=ratio, tests=interactions)
    if interactions:
        table = table.replace(columns=("Subgroup", *table.columns[1:-1], "p for interaction"))
    return [table, forest_plot(title, measure, rows, ratio=ratio)]
