"""The bootstrap against a loop over scikit-learn, the gate on Scores, and how near its figures come to exact ones."""

import numpy as np

from tests.benchmarks import timing
from tests.support.cohorts import examine
from tests.support.scoring import dealt, evaluate, held_out, model, patients, scores
from wardgate.api import evaluation as ev
from wardgate.evaluation.exact import REPLICATES, bootstrap_aucs

SHARES = (0.89, 0.11)


def loop(risks, events):
    from sklearn.metrics import roc_auc_score

    rng, classes = np.random.default_rng(0), [np.flatnonzero(events), np.flatnonzero(~events)]
    for _ in range(REPLICATES):
        drawn = np.concatenate([rng.choice(members, len(members)) for members in classes])
        roc_auc_score(events[drawn], risks[drawn])


def resample(side, size):
    rng = np.random.default_rng(0)
    events = rng.random(size) < 0.25
    if side == "loop":
        import sklearn.metrics  # noqa: F401  (neither side is charged for imports)
    risks = events + rng.normal(size=size)
    if side == "loop":
        return timing.timed(loop, risks, events)[0], None
    return timing.timed(bootstrap_aucs, risks[events], risks[~events])[0], None


def bootstrap():
    for size in (2_000, 20_000):
        (ours, _), (theirs, _) = (timing.apart(resample, side, size) for side in ("ours", "loop"))
        work = f"{REPLICATES:,} bootstrap AUCs, {size:,} patients"
        timing.show(work, ours, "A loop over scikit-learn's", theirs, "20")


def synthetic(size, seed=0):
    return patients(np.random.default_rng(seed), size)


def gate():
    draft = scores("a", "b", "c", model("a", 0.5), shares=SHARES)
    small, large = (timing.timed(examine, draft, held_out(synthetic(size)))[0] for size in (6_000, 60_000))
    timing.show("The gate on the scores of 4 models, 60,000 patients", large, "6,000", small, "0.1")

    def network(cohorts):
        evaluation, design = evaluate(draft, cohorts)
        return ev.blocks(evaluation, design, own=1), ev.summary(evaluation, design)

    sizes = np.maximum(np.random.default_rng(0).lognormal(3.2, 1, 466).astype(int), 11)
    cohorts = [held_out(synthetic(size, seed)) for seed, size in enumerate(sizes)]
    work = f"The same at 466 sites with {sizes.sum():,} patients, their total and their tables"
    timing.show(work, timing.timed(network, cohorts)[0])


def accuracy(draws=600):
    """A network with about 300 events, and then single sites with a fixed number of events among 150 patients."""
    draft, errors = scores("a", "b", "c", shares=SHARES), []
    for seed in range(draws):
        values = synthetic(2800, seed)
        noisy, exact = evaluate(draft, dealt(values, 3), seed=seed, by_site=False)[0], ev.local(draft, held_out(values))
        wanted = [(name, model, 1) for name in ("auc", "slope") for model in range(3)]
        errors.append([noisy.figure(*figure).value - exact.figure(*figure).value for figure in wanted])
    for (name, position, _), error in zip(wanted, np.transpose(errors), strict=True):
        limit = 0.005 if name == "auc" else 0.05
        near = np.mean(np.abs(error) <= limit)
        print(f"{name} of model {position + 1}: RMS error {np.sqrt(np.mean(error**2)):.4f}, {near:.0%} within {limit}")

    many, draft = synthetic(1_000_000), scores("a", shares=SHARES, detail="brief")
    truth, classes = ev.local(draft, held_out(many)).figure("auc", 0, 1).value, many["y"] == 1
    classes = np.flatnonzero(classes), np.flatnonzero(~classes)
    for events in (11, 12, 13, 14, 15, 17, 30):
        aucs = []
        for seed in range(draws):
            rng = np.random.default_rng(seed)
            drawn = np.append(rng.choice(classes[0], events), rng.choice(classes[1], 150 - events))
            site = held_out({name: column[drawn] for name, column in many.items()})
            aucs.append(evaluate(draft, [site], seed=seed)[0].auc())
        shown = [auc for auc in aucs if auc]
        covers, noise = np.mean([(auc.low <= truth <= auc.high, auc.noise) for auc in shown], axis=0)
        print(f"{events} events: shown {len(shown) / len(aucs):.0%}, covers {covers:.0%}, noise {noise:.3f}")
