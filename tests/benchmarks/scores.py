"""The bootstrap against a loop over scikit-learn, and the gate on Scores."""

import numpy as np
from tests.gate.scoring.scenes import honest, linear, scores
from wardgate_gate.scoring import metrics

from tests.benchmarks import timing
from tests.support.cohorts import examine
from wardgate.api import AnalysisReply, Design
from wardgate.api import evaluation as ev

MODELS = [linear(a=1, b=0.5), linear(a=0.8, b=0.6, c=0.3), linear(a=1, b=0.45, d=0.05), linear(a=0.5, d=0.5)]


def loop(risks, events):
    from sklearn.metrics import roc_auc_score

    rng, classes = np.random.default_rng(0), [np.flatnonzero(events), np.flatnonzero(~events)]
    for _ in range(metrics.REPLICATES):
        drawn = np.concatenate([rng.choice(members, len(members)) for members in classes])
        roc_auc_score(events[drawn], risks[drawn])


def network(cohorts):
    replies = {name: AnalysisReply(outputs={"test": examine(scores(*MODELS), one)[0]}) for name, one in cohorts.items()}
    evaluation = ev.collect(replies, "test", list("ABCD"))
    design = Design(variables=dict(cohorts["0"].variables), sites=tuple(cohorts))
    return ev.blocks(evaluation, design, own=1), ev.summary(evaluation, design)


def resample(side, size):
    rng = np.random.default_rng(0)
    events = rng.random(size) < 0.25
    if side == "loop":
        import sklearn.metrics  # noqa: F401  (neither side is charged for imports)
    work = loop if side == "loop" else metrics.bootstrap_aucs
    return timing.timed(work, events + rng.normal(size=size), events)[0], None


def bootstrap():
    for size in (2_000, 20_000):
        (ours, _), (theirs, _) = (timing.apart(resample, side, size) for side in ("ours", "loop"))
        work = f"{metrics.REPLICATES:,} bootstrap AUCs, {size:,} patients"
        timing.show(work, ours, "A loop over scikit-learn's", theirs, "20")


def gate():
    small, large = (timing.timed(examine, scores(*MODELS), honest(size))[0] for size in (6_000, 60_000))
    timing.show("The gate on the scores of 4 models, 60,000 patients", large, "6,000", small, "0.1")
    sizes = np.maximum(np.random.default_rng(0).lognormal(3.2, 1, 466).astype(int), 11)
    cohorts = {str(seed): honest(size, seed) for seed, size in enumerate(sizes)}
    work = f"The same at 466 sites with {sizes.sum():,} patients, and their tables"
    timing.show(work, timing.timed(network, cohorts)[0])
