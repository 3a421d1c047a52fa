"""The predictors' own terms in the meta-model. Every patient in the network informs them, at a site of any size."""

from collections.abc import Iterable, Sequence

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.importance import importance
from wardgate_stacking.options import MAX_TERMS, Options

Term = api.Value | api.Level
MAX_LEADING = 60  # predictors that get terms though the trees learned them. Each adds noise to the others
MAX_SCALE = 2.5  # the study's, in a number's SDs
LIMIT = 3  # in its own scales. The noise then follows this, and not the range


def unscaled_numbers(options: Options, design: api.Design) -> list[str]:
    """The predictors whose centre and scale the study leaves to their range."""
    variables = ((name, design.variables[name]) for name in options.predictors)
    return [name for name, its in variables if isinstance(its, api.Number) and its.center is its.scale is None]


def narrow_lines(summary: api.summaries.Summary) -> tuple[api.Value, ...]:
    """For the numbers that fill little of their range. Its grid is too coarse for trees, and its scale adds noise."""
    lines = []
    for name, tally in summary.tallies.items():
        number, (patients, mean, _) = tally.variable, tally.pooled()
        if isinstance(number, api.Number) and patients and number.spread > MAX_SCALE * tally.scale:
            center, scale = (number.nearest_round(value) for value in (float(mean), tally.scale))
            lines.append(api.Value(variable=name, center=center, scale=max(scale, number.round_step), limit=LIMIT))
    return tuple(lines)


def terms_of(names: Iterable[str], design: api.Design, lines: Sequence[api.Value] = ()) -> tuple[Term, ...]:
    """A straight line or a term for every level, and a term for missing.

    No level is the reference. The prior draws each toward the others, so one that has no term is scored as a usual one.
    """
    terms, own = list[Term](), {line.variable: line for line in lines}
    for name in names:
        variable = design.variables[name]
        if isinstance(variable, api.Number):
            terms.append(own.get(name) or api.Value(variable=name))
        else:
            terms += [api.Level(variable=name, level=level) for level in variable.levels]
        terms.append(api.Level(variable=name, level=None))
    return tuple(terms)


def is_missing(term: Term) -> bool:
    return isinstance(term, api.Level) and term.level is None


def learned_by_trees(forests: Sequence[specialised.Forest], terms: Sequence[Term], design: api.Design) -> api.Array:
    """For each term, whether some split sets its level apart from every other, or cuts its number."""
    cuts: dict[str, set[int]] = {}
    for forest in forests:
        for feature, cut in zip(forest.feature.tolist(), forest.cut.tolist(), strict=True):
            if feature != specialised.LEAF:
                cuts.setdefault(forest.features[feature], set()).add(cut)

    def is_learned(term: Term) -> bool:
        variable, used_cuts = design.variables[term.variable], cuts.get(term.variable, set())
        if isinstance(term, api.Value):
            return not term.scale and any(0 < cut < variable.missing_code for cut in used_cuts)
        if term.level is None or isinstance(variable, api.Number):
            return variable.missing_code in used_cuts
        code, codes = variable.levels.index(term.level), set(range(variable.missing_code))
        if variable.ordered:
            return {code, code + 1} - {0, variable.missing_code} <= used_cuts
        return code in used_cuts or codes - {code} <= used_cuts

    return np.array([is_learned(term) for term in terms], bool)


def choose_predictors(forests: Sequence[specialised.Forest], options: Options, design: api.Design) -> tuple[str, ...]:
    """Those that get terms. Of many, those that the trees did not wholly learn, and those that they lean on most."""
    if options.case_mix is not None:
        return tuple(dict.fromkeys(options.case_mix))
    names = options.predictors
    if len(names) > MAX_LEADING:
        terms = [term for term in terms_of(names, design) if not is_missing(term)]
        learned = learned_by_trees(forests, terms, design)
        unlearned = (term.variable for term, known in zip(terms, learned, strict=True) if not known)
        leading = list(importance(specialised.Blend(members=tuple(forests), weights=np.ones(len(forests))), design))
        names = tuple(dict.fromkeys((*unlearned, *leading[:MAX_LEADING])))
    sizes = np.cumsum([len(terms_of([name], design)) for name in names])
    return names[: np.count_nonzero(sizes <= MAX_TERMS)]
