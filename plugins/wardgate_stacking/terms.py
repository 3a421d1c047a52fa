"""The predictors' own terms in the meta-model. Every patient in the network informs them, at a site of any size."""

from collections.abc import Iterable, Sequence

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.importance import importance
from wardgate_stacking.options import MAX_TERMS, Options

Term = api.Value | api.Level
MAX_LEADING = 60  # predictors that get terms though the trees learned them. Each adds noise to the others


def terms_of(names: Iterable[str], design: api.Design) -> tuple[Term, ...]:
    """A straight line or a term for every level, and a term for missing.

    No level is the reference. The prior draws each toward the others, so one that has no term is scored as a usual one.
    """
    terms: list[Term] = []
    for name in names:
        variable = design.variables[name]
        if isinstance(variable, api.Number):
            terms.append(api.Value(variable=name))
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
            return any(0 < cut < variable.missing_code for cut in used_cuts)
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
