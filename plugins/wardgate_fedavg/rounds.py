"""From one exchange's weights and totals to the round's model."""

import math

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_fedavg import products, sums, surrogate, training
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import GRADIENTS, MAX_PEERS, PRODUCTS, SUMS, WEIGHTS, Mean, Round, State
from wardgate_fedavg.scaling import Scaling
from wardgate_fedavg.schedule import Schedule
from wardgate_fedavg.synthetic import Synthetic, draw, is_lost_in_noise

COMMON_SHARE = 0.75  # of the patients
DISTILLING_ROWS = 10_000
BETWEEN_SITES = 0.25  # how far a site's mean outcome may be from the others', in SDs
MEAN_NOISE = 8  # about the gate's, on the sum of a site's predictions, in the outcome's scale
Sent = dict[str, api.WeightsOutput]


def synthetic_of(layout: Layout, state: State) -> Synthetic:
    if state.fitting:
        synthetic = Synthetic.from_moments(layout, state.fitting, state.k)
    else:
        synthetic = Synthetic.from_summary(layout, state.summary)
    is_exact = state.fitting and not state.fitting.noisy
    return synthetic.with_moments(layout, state.products.moments) if state.products and not is_exact else synthetic


def advance(layout: Layout, state: State, replies: api.Replies) -> State:
    """With one more round, if the replies give one. The task's weights and momentum are then the next round's."""
    state, sent = _read_weights(layout, state, replies)
    state, in_sums = _read_sums(layout, state, replies)
    state = _read_products(layout, state, replies)
    schedule, synthetic = Schedule(layout), synthetic_of(layout, state)
    new = None
    if schedule.fits_by_sums and state.fitting and in_sums:
        weights = np.roll(state.fitting.model.coefficients, -1)  # a network's bias comes last
        new = Round(sites=in_sums, weights=weights, from_sums=True)
        state = _with_learned(state, synthetic.supported, state.fitting.size)
    elif sent and (not layout.is_consensus or (schedule.fits_at_sites(state) and not in_sums)):
        state, new = _averaged(layout, state, sent, synthetic)
        if layout.is_consensus:
            new = new.replace(reweighted=None)
            if not any(is_lost_in_noise(layout, state.summary, name) for name in layout.options.predictors):
                new = new.replace(weights=_distilled(layout, state, sent), is_average=False)
    if GRADIENTS in replies.totals:
        state, new = _with_gradients(layout, state, new, replies, sent if new else {}, synthetic)
    if not new:
        return state
    learned = state.result.is_learned
    # No effect can be learned against a thin first level, so another level becomes the reference.
    references = layout.commonest_levels(synthetic.thin_references, synthetic.counts * learned)

    def cleaned(weights: api.Array) -> api.Array:
        return api.rounded(layout.only_learned(layout.rebased(weights, references), learned), 8)

    weights = cleaned(new.weights)
    if new.reweighted is not None:
        new = new.replace(reweighted=cleaned(new.reweighted))
    if layout.is_consensus and state.result.rounds:
        new = new.replace(change=_change(layout, state, synthetic, weights))
    done = (*state.result.rounds, new.replace(weights=weights))
    result = state.result.replace(rounds=done, thin_references=synthetic.thin_references, references=references)
    return state.replace(result=result, task=state.task.replace(round=len(done) + 1, weights=weights))


def _training_sites(layout: Layout, replies: api.Replies, slot: str) -> tuple[str, ...]:
    return tuple(site for site in replies.covered[slot] if site not in layout.design.evaluate_only)


def _read_sums(layout: Layout, state: State, replies: api.Replies) -> tuple[State, tuple[str, ...]]:
    """The state after a total of the regression's sums, and the sites that are in it."""
    total = replies.totals.get(SUMS)
    if not isinstance(total, specialised.RegressionOutput):
        return state, ()
    result, sites = state.result, _training_sites(layout, replies, SUMS)
    read = modelling.Sums(total)
    if state.fitting:
        fitting = state.fitting.advance(layout.design.variables, read, len(sites))
    else:
        fitting = sums.first_fit(layout, read, len(sites), state.summary)
    if layout.link == "logit":
        events = max(round(read.observed.values[0]), 1)
        result = result.replace(class_sizes=(max(round(read.patients) - events, 1), events))
    return state.replace(result=result, fitting=fitting, k=read.k), sites


def _read_products(layout: Layout, state: State, replies: api.Replies) -> State:
    total = replies.totals.get(PRODUCTS)
    if not (state.task.products and isinstance(total, api.OpenSumsOutput)) or total.sums.hidden.any():
        return state
    return state.replace(products=products.read(layout, total, state.task.products, synthetic_of(layout, state).design))


def _read_weights(layout: Layout, state: State, replies: api.Replies) -> tuple[State, Sent]:
    result, sent, refused, withheld = state.result, {}, {}, {}
    for site, reply in replies.items():
        output = reply.outputs.get(WEIGHTS) if site in state.task.trainers else None
        rules = [reply.withheld[slot] for slot in (GRADIENTS, SUMS, WEIGHTS) if slot in reply.withheld]
        if isinstance(output, api.WeightsOutput) and output.shape == layout.shape and layout.is_valid(output.flat):
            if state.task.describe:  # it was trained in the study's units
                output = output.replace(layers=layout.network(layout.converted(output.flat)).layers)
            sent[site] = output
        elif output:
            refused[site] = len(result.rounds) + 1
        elif reply.sits_out or rules:
            withheld[site] = reply.sits_out or rules[0]
    if state.step == 1 and Schedule(layout).has_noisy_weights(state):
        sent = {}
    if sent and not result.rounds:
        largest = sorted(sorted(sent, key=lambda site: -sent[site].patients)[:MAX_PEERS])
        state = state.replace(peers={site: sent[site].flat for site in largest})
    result = result.replace(refused=refused | result.refused, withheld=result.withheld | withheld)
    return state.replace(result=result), sent


def _with_learned(state: State, learned: api.Array, patients: float) -> State:
    """An input stays learned once any round has learned it."""
    result = state.result
    if result.is_learned:
        learned = learned | np.array(result.is_learned)
    size = max(round(patients), result.size)
    return state.replace(result=result.replace(is_learned=tuple(learned.tolist()), size=size))


def _averaged(layout: Layout, state: State, sent: Sent, synthetic: Synthetic) -> tuple[State, Round]:
    """Both weightings, from the same replies."""
    sizes, weights = [output.patients for output in sent.values()], [output.flat for output in sent.values()]
    # An input that nearly everyone has is not learned, but the biases were trained beside its first weights.
    is_common = (synthetic.design != 0).mean(axis=0) > COMMON_SHARE
    state = _with_learned(state, np.any([is_common, *(output.learned for output in sent.values())], axis=0), sum(sizes))
    by_size, equal = np.average(weights, axis=0, weights=sizes), np.mean(weights, axis=0)
    chosen, other = (by_size, equal) if layout.options.weighting == "size" else (equal, by_size)
    reweighted = other if len(sent) > 1 else None
    return state, Round(sites=tuple(sent), weights=chosen, reweighted=reweighted, trainers=len(sent), is_average=True)


def _distilled(layout: Layout, state: State, sent: Sent) -> api.Array:
    """The one model that best fits synthetic patients like each site's, whose outcomes that site's model gives.

    So a weight counts by how many of a site's patients bear on it, and a site that lacks a level does not dilute it.
    """
    options, patients = layout.options, sum(output.patients for output in sent.values())
    designs, targets = [], []
    for site, output in sent.items():
        share = output.patients / patients if options.weighting == "size" else 1 / len(sent)
        designs.append(draw(layout, state.summary, math.ceil(share * DISTILLING_ROWS), site))
        targets.append(specialised.means(layout.network(output.flat).signals(designs[-1])[-1], layout.link))
    design = np.concatenate(designs) * state.result.is_learned
    scaling, largest = Scaling.of(layout, design), max(sent.values(), key=lambda output: output.patients)
    start = layout.network(api.rounded(scaling.standardise(layout, largest.flat)))
    # The sites' fits already had any weight decay.
    penalty = (options.ridge or 0) / patients * layout.penalised
    standard, target = api.rounded(scaling.apply(design)), api.rounded(np.concatenate(targets))
    return scaling.restore(layout, training.fit(start, layout.link, standard.__getitem__, target, penalty))


def _with_gradients(
    layout: Layout, state: State, averaged: Round | None, replies: api.Replies, sent: Sent, synthetic: Synthetic
) -> tuple[State, Round]:
    """The sites that sent weights count for their share of the patients, and the total for the rest.

    A number's mean comes from the weights and from every noisy figure so far, each by its precision.
    """
    options, task, total = layout.options, state.task, replies.total(GRADIENTS, specialised.GradientsOutput)
    assert task.gradients
    sizes = dict(zip(state.summary.sites, state.summary.sizes.tolist(), strict=True))
    sites = _training_sites(layout, replies, GRADIENTS)
    patients = max(synthetic.patients if layout.design.members else sum(sizes.get(site, 0) for site in sites), 1)
    discounted = sum(sizes[site] * (1 - share) for site, share in task.gradients.shares.items() if site in sites)
    fit = surrogate.Surrogate(layout, task.gradients, total, synthetic, max(round(patients - discounted), 1))
    if options.momentum is not None:
        gradient = fit.mean_gradient() + (options.weight_decay or 0) * layout.penalised * task.weights
        previous = 0 if task.momentum is None else task.momentum
        momentum = options.momentum * previous + (1 - options.momentum) * gradient
        state = state.replace(task=task.replace(momentum=api.rounded(momentum)))
    number = layout.outcome if isinstance(layout.outcome, api.Number) else None
    without_weights = (state.result.withheld.keys() - sent.keys()) & set(sites if number else layout.design.members)
    new, share = averaged, 1.0
    if not new or without_weights:
        if options.weighting == "equal":
            share = len(sent) / len(sites)
        else:
            share = sum(output.patients for output in sent.values()) / patients
        share = min(round(share / options.participation, 3), 1)
        state = _with_learned(state.replace(totals=state.totals + 1), synthetic.supported, patients)
        weights = fit.step(state.totals, state.result.is_learned, averaged.weights if averaged else None, share)
        new = Round(sites=tuple(sorted({*sites, *sent})), weights=weights, trainers=len(sent))
    if not number:
        return state, new
    mean = fit.mean.pooled(state.mean)
    state = state.replace(mean=mean)
    if averaged:
        mean = mean.pooled(_mean_of_sites(layout, state, averaged, synthetic, share))
    origin, unit = layout.target_units
    wanted = np.clip([mean.value], *(np.array(number.range) - origin) / unit)
    weights = layout.only_learned(new.weights, state.result.is_learned)
    weights = surrogate.with_mean(layout, weights, synthetic.design, wanted)
    return state, new.replace(weights=weights, has_corrected_mean=True)


def _mean_of_sites(layout: Layout, state: State, averaged: Round, synthetic: Synthetic, share: float) -> Mean:
    """What the sites' weights say of the mean outcome. Those sites have this share of the patients."""
    predicted = specialised.means(layout.network(averaged.weights).signals(synthetic.design)[-1], layout.link)
    sd, patients = state.outcome_moments(layout)[1], max(synthetic.patients, 1)
    # Weighting down a far-out outcome, or losing a thin level's, moves the mean by up to about a standard error.
    variance = sd**2 / patients + (BETWEEN_SITES * sd * (1 - share)) ** 2
    if layout.link == "identity":
        variance += averaged.trainers * (MEAN_NOISE / patients) ** 2
    return Mean(value=predicted.mean(), variance=variance)


def _change(layout: Layout, state: State, synthetic: Synthetic, weights: api.Array) -> float:
    """The root mean square change in the patients' linear predictors, as a share of their spread."""
    if state.task.sums and state.fitting and not state.task.gradients:
        moments, old, new = state.fitting.moments, np.roll(state.task.weights, 1), np.roll(weights, 1)
        square, variance = (new - old) @ moments @ (new - old), new @ moments @ new - (moments[0] @ new) ** 2
    else:
        old, new = (layout.network(flat).signals(synthetic.design)[-1] for flat in (state.task.weights, weights))
        square, variance = np.mean((new - old) ** 2), new.var(axis=0).mean()
    return round(math.sqrt(abs(square) / max(variance, 1e-12)), 6)
