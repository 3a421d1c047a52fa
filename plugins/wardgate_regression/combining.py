"""From one round's totals to the next task, or to the result."""

import math

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_regression import concluding, separation, weighting
from wardgate_regression.messages import State, Task
from wardgate_regression.models import BALANCE, MAIN, SCREEN, TREATMENT, Models
from wardgate_regression.site_test import compare_sites

SUMS = "sums"
SPARE_EXCHANGES = 4
# Distances from the maximum, in standard errors. The gate's jitter is about half of the first.
CONVERGED = 0.012
NOISY_CONVERGED = 0.2  # where every round has fresh noise of about that size
FAR = 1  # beyond this another exchange is asked for, and not just offered


def first_round(models: Models) -> int:
    """Sites must join before they can send totals. Two sites send figures by site, and need not."""
    return 2 if len(models.design.sites) >= 3 else 1


def max_exchanges(models: Models) -> int:
    return first_round(models) - 1 + models.usual_rounds + SPARE_EXCHANGES


def ask_first(models: Models) -> api.Ask:
    state = State(exchange=first_round(models), fittings=models.first())
    return _ask(models, state, [name for name in state.fittings if name not in models.within_main], max_rows=16)


def _ask(models: Models, state: State, names: list[str], max_rows: int, provisional: api.Done | None = None) -> api.Ask:
    draft = specialised.Regression(
        models=tuple(state.fittings[name].asked for name in names),
        having=models.options.variables,
        only=models.options.eligibility,
        max_rows=max_rows,
    )
    return api.Ask(Task(draft=draft), state.replace(asked=tuple(names)), provisional=provisional)


def _is_within(fitting: modelling.Fitting, distance: float) -> bool:
    return fitting.distance <= (max(distance, NOISY_CONVERGED) if fitting.noisy else distance)


def combine(models: Models, state: State, replies: api.Replies) -> api.Ask | api.Done:
    total, sites = replies.total(SUMS, specialised.RegressionOutput), replies.covered[SUMS]
    sums = {name: modelling.Sums(total, at) for at, name in enumerate(state.asked)}
    if MAIN in sums and not state.fittings[MAIN].rounds:
        sums |= {name: sums[MAIN].narrowed(columns) for name, columns in models.within_main.items()}
    state = _advance(models, state, sums, len(sites))
    if (
        MAIN in sums
        and state.fittings[MAIN].rounds > 1
        and models.site == "none"
        and not state.fittings[MAIN].set_aside
    ):
        state = state.replace(site_test=compare_sites(sums[MAIN], replies, SUMS, state.asked.index(MAIN)))
    rounds, left = state.exchange - first_round(models) + 1, max_exchanges(models) - state.exchange
    if models.options.is_weighted and not state.weighting:
        treatment = state.fittings[TREATMENT]
        if _is_within(treatment, 2 * models.options.tolerance) or treatment.is_stuck or left <= 3:
            state = weighting.begin(models, state)
    state = state.replace(exchange=state.exchange + 1)
    unfinished = [name for name in state.fittings if _needs_another_round(name, state)]
    patients, rows, _ = total.counts.values
    max_rows = min(math.ceil(2 * max(rows, 1) / max(patients, 1)), 4096)
    if MAIN not in state.fittings or state.fittings[MAIN].rounds < 2:
        return _ask(models, state, unfinished, max_rows)
    done = concluding.conclude(models, state, total, sites)
    reported = [state.fittings[name] for name in unfinished]
    if not unfinished or not left:
        return done
    again = _ask(models, state, unfinished, max_rows, provisional=done)
    if rounds < models.usual_rounds or not all(_is_within(fitting, FAR) for fitting in reported):
        return again
    if all(_is_within(fitting, models.options.tolerance) for fitting in reported):
        return done
    distance = max(fitting.distance for fitting in reported)
    why = f"An estimate or its interval may still be {distance:.2f} standard errors from converged."
    return api.Done(done.result, done.contributors, done.model, offer=(why, again))


def _needs_another_round(name: str, state: State) -> bool:
    fitting = state.fittings[name]
    if name in (SCREEN, BALANCE):
        return not fitting.rounds
    if name == MAIN and fitting.rounds < 2:  # the second compares the sites
        return True
    if name == TREATMENT and state.weighting:
        return False
    return not (_is_within(fitting, CONVERGED) or fitting.is_stuck)


def _advance(models: Models, state: State, sums: dict[str, modelling.Sums], sites: int) -> State:
    fittings, references, variables = dict(state.fittings), dict(state.references), models.design.variables
    for name, own_sums in sums.items():
        fitting, terms = fittings[name], models.terms[name]
        if name in (SCREEN, BALANCE):
            fittings[name] = fitting.replace(rounds=1)
        if name in (MAIN, SCREEN) and not fitting.rounds and not fitting.model.weights:
            state = state.replace(events=_events(models, own_sums))
        if name in (SCREEN, BALANCE):
            continue
        if not fitting.rounds:
            if name == MAIN:
                separation.check_levels(models.design, terms, fitting.model, own_sums)
            found = models.new_references(name, own_sums)
            references |= {variable: terms.labels[at] for variable, at in found.items()}
            fitting = fitting.replace(references=tuple(found.values()))
        fittings[name] = fitting.advance(variables, own_sums, sites)
        if fittings[name].separated and name in (MAIN, TREATMENT):
            raise api.Refusal(
                f"The predictors all but decide {models.design.label(fitting.model.outcome)} (separation), so the "
                "estimates grow without end. Remove any predictor that is recorded after it, or that defines it."
            )
        model = fittings[name].model
        if not (fittings[name].noisy or fittings[name].separated or model.family == "linear"):
            change = own_sums.change[: len(own_sums.columns), : len(model.columns)]
            modelling.check_steepness(variables, own_sums.columns, change @ model.coefficients)
    state = state.replace(fittings=fittings, references=references)
    return weighting.update(models, state, sums) if models.options.is_weighted else state


def _events(models: Models, sums: modelling.Sums) -> float | None:
    """Also refuses where there is nothing to fit."""
    label, observed = models.design.label(models.options.outcome), sums.observed
    has_two_levels = isinstance(models.design.variables[models.options.outcome], api.Category) and observed.values.size
    is_absent = sums.score.hidden[0] and not sums.score.variances[0]
    events = float(observed.values[0]) if observed.values.size else None
    fewest = min(sums.patients, math.inf if events is None else events)
    if has_two_levels and events is not None:
        fewest = min(fewest, sums.rows - events)
    if is_absent or fewest < sums.k:
        raise api.Refusal(
            f"Too few of the complete cases have an event in {label}, or lack one: a model needs {sums.k} of each. "
            "Add sites, widen the eligibility, or leave out a predictor that is often missing."
        )
    return events
