"""Times the bootstrap against a loop over scikit-learn, and the gate on Scores.

python -m tests.benchmarks.scores
"""

import time

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from tests.gate.scoring.scenes import honest, linear, scores
from tests.support.cohorts import examine
from wardgate.api import AnalysisReply, Design
from wardgate.api import evaluation as ev
from wardgate_gate.scoring import metrics

MODELS = [linear(a=1, b=0.5), linear(a=0.8, b=0.6, c=0.3), linear(a=1, b=0.45, d=0.05), linear(a=0.5, d=0.5)]


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def loop(risks, events):
    rng, classes = np.random.default_rng(0), [np.flatnonzero(events), np.flatnonzero(~events)]
    for _ in range(metrics.REPLICATES):
        drawn = np.concatenate([rng.choice(members, len(members)) for members in classes])
        roc_auc_score(events[drawn], risks[drawn])


def network(cohorts):
    replies = {name: AnalysisReply(outputs={"test": examine(scores(*MODELS), one)[0]}) for name, one in cohorts.items()}
    evaluation = ev.collect(replies, "test", list("ABCD"))
    design = Design(variables=dict(cohorts["0"].variables), sites=tuple(cohorts))
    return ev.blocks(evaluation, design, own=1), ev.summary(evaluation, design)


def main():
    rng = np.random.default_rng(0)
    for size in (200, 2_000, 20_000):
        events = rng.random(size) < 0.25
        risks = events + rng.normal(size=size)
        ours, theirs = seconds(metrics.bootstrap_aucs, risks, events), seconds(loop, risks, events)
        print(f"bootstrap, {size:,} patients: {ours:.3f} s against {theirs:.1f} s, {theirs / ours:.0f} times faster")
    for size in (60, 600, 6_000, 60_000):
        print(f"gate, 4 models in full, {size:,} patients: {seconds(examine, scores(*MODELS), honest(size)):.2f} s")
    sizes = np.maximum(rng.lognormal(3.2, 1, 466).astype(int), 11)
    cohorts = {str(seed): honest(size, seed) for seed, size in enumerate(sizes)}
    print(f"466 sites, {sizes.sum():,} patients, gate and report: {seconds(network, cohorts):.1f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
