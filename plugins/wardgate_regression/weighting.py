"""Propensity weights: from the treatment model to the weighted ones, and the balance before and after."""

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_regression.messages import Balance, Screening, State, Weighting
from wardgate_regression.models import BALANCE, SCREEN, TREATMENT, Models

MAX_WEIGHT = 50
NOISY_MAX_WEIGHT = 10  # noise grows with it
_MAX_NOISE = 0.05  # in a standardised difference that is shown


def update(models: Models, state: State, sums: dict[str, modelling.Sums]) -> State:
    if SCREEN in sums:
        first = sums[TREATMENT]
        size = len(first.columns)
        is_thin = ~(first.score.exact[:size] & sums[SCREEN].score.exact[:size])
        differences, noise, sds = _differences(first)
        screening = Screening(
            gate_columns=first.columns,
            is_thin=tuple(is_thin.tolist()),
            change=first.change,
            sds=sds,
            balance=_shown(differences / sds, noise / sds),
        )
        return state.replace(screening=screening)
    if BALANCE in sums and state.weighting and state.screening:
        differences, noise, _ = _differences(sums[BALANCE])
        after = _shown(differences / state.screening.sds, noise / state.screening.sds)
        balance = tuple(row.replace(after=value) for row, value in zip(state.weighting.balance, after, strict=True))
        return state.replace(weighting=state.weighting.replace(balance=balance))
    return state


def _shown(differences: api.Array, noise: api.Array) -> tuple[float | None, ...]:
    return tuple(float(value) if sd < _MAX_NOISE else None for value, sd in zip(differences, noise, strict=True))


def _differences(sums: modelling.Sums) -> tuple[api.Array, api.Array, api.Array]:
    """For each column: treated less untreated, that difference's noise, and the SD within the two groups.

    At even odds the score is Σ w·(t − ½)·x, and the information is ¼ Σ w·x·x′.
    """
    change = sums.change
    products = 4 * change.T @ sums.information.values @ change
    half = change.T @ sums.score.values
    treated, untreated = products[0] / 2 + half, products[0] / 2 - half
    sizes = np.maximum([treated[0], untreated[0]], 1)
    means = treated / sizes[0], untreated / sizes[1]
    within = (products.diagonal() - sizes[0] * means[0] ** 2 - sizes[1] * means[1] ** 2) / sizes.sum()
    noise = np.sqrt(sums.noise.diagonal()) * (1 / sizes).sum()
    noise[np.abs(change).T @ sums.score.hidden > 0] = np.inf
    return (means[0] - means[1])[1:], noise[1:], np.sqrt(np.maximum(within, 1e-12))[1:]


def begin(models: Models, state: State) -> State:
    """A thin level gets the weights of the largest one: weights of its own would put noise on every weighted sum."""
    fitting, terms, screening = state.fittings[TREATMENT], models.terms[TREATMENT], state.screening
    assert screening
    is_thin = np.array(screening.is_thin)
    is_omitted = is_thin & [modelling.is_level(column) for column in screening.gate_columns] & ~is_thin.all()
    # The lock on real weight needs about three events for each unit of the cap.
    events = state.events if state.events is not None else fitting.size / 4
    most = NOISY_MAX_WEIGHT if (is_thin & ~is_omitted).any() else min(max(events // 3, NOISY_MAX_WEIGHT), MAX_WEIGHT)
    propensity = specialised.Propensity(
        treatment=fitting.model.outcome,
        columns=terms.columns,
        coefficients=modelling.without_effect(fitting.model.coefficients, screening.change, is_omitted),
        max_weight=most,
    )
    weighting = Weighting(
        propensity=propensity,
        coefficients=modelling.coefficients(terms, fitting.model.parameters, fitting.covariance, skip=fitting.held),
        balance=tuple(
            Balance(term=label, before=value) for label, value in zip(terms.labels[1:], screening.balance, strict=True)
        ),
        thin=tuple(terms.labels[at] for at in fitting.thin),
        omitted=tuple(_label(screening.gate_columns[at]) for at in np.flatnonzero(is_omitted)),
    )
    started = {name: models.start(name, propensity) for name in (*models.adjusted(), BALANCE)}
    return state.replace(weighting=weighting, fittings=started | state.fittings)


def _label(column: api.Column) -> str:
    levels = (factor for factor in modelling.factors_in(column) if isinstance(factor, api.Level))
    return ":".join(f"{level.variable}[{level.level}]" for level in levels)
