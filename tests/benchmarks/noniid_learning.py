"""Local, pooled and federated learning of one small network, scored on each site's test part.

python -m tests.benchmarks.noniid_learning FOLDER [SPLITS], where FOLDER holds data/ and studies/
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from tests.plugins.fedavg.driving import run
from wardgate.reading.extract import read_by_site
from wardgate.study.file import load_study
from wardgate_fedavg.comparing import pooled_fit
from wardgate_gate.protection.memorisation import auc

ROUNDS = 8
# The site column, how many of the largest sites take part, and hidden units few enough for the gate.
DATA = {"stroke": ("COUNTRY", 3, 8), "heart": ("site", 4, 2)}
NON_IID = {"noniid": "penalty", "noniid_strength": 0.01, "learning_rate_factor": 0.9}
FEDERATED = {
    "Weighted FedAvg": {},
    "FedAvg": {"weighting": "equal"},
    "Weighted FedProx": {"algorithm": "fedprox"},
    "Weighted Mime Lite": {"algorithm": "mime-lite"},
    "Non-IID weighted FedAvg": NON_IID,
    "Non-IID FedAvg": NON_IID | {"weighting": "equal"},
    "Non-IID weighted, γ as a proximal term": NON_IID | {"noniid": "proximal"},
    "Weighted FedAvg with α alone": {"learning_rate_factor": 0.9},
}


def scores(fit, weights):
    """Sites × (accuracy, AUC)."""
    predictor = fit.method.layout.predictor(weights)
    parts = [fit.method.layout.rows_of(site.cohort, "test") for site in fit.sites.values()]
    scored = [(predictor.predict(rows)[:, 1], rows.codes(predictor.outcome) == 1) for rows in parts]
    return [
        (np.mean((risk > 0.5) == event), auc(risk, event) if 0 < event.mean() < 1 else np.nan) for risk, event in scored
    ]


def one_split(study, extracts, seed, hidden):
    shared = {"model": "mlp", "hidden": (hidden,), "recipe": "fedmann", "max_rounds": ROUNDS, "patience": 99}
    for label, options in FEDERATED.items():
        fit = run(study, extracts, seed, **shared, **options)
        if not options:
            layout = fit.method.layout
            yield "Pooled", scores(fit, fit.pooled())
            for name, site in fit.sites.items():
                yield f"Local, {name}", scores(fit, pooled_fit(layout, {name: site.cohort}, ROUNDS))
            print(f"split {seed}: {', '.join(fit.done.contributors)} trained", file=sys.stderr, flush=True)
        yield label, scores(fit, fit.result.weights)


def main(folder, splits=10):
    for name, (site_column, most, hidden) in DATA.items():
        study = load_study(folder / "studies" / f"{name}.toml")
        extracts = read_by_site(folder / "data" / f"{name}.csv", study, site_column)
        sites = sorted(sorted(extracts, key=lambda site: -len(extracts[site].position))[:most])
        found = defaultdict(list)
        for seed in range(splits):
            for label, its in one_split(study, {site: extracts[site] for site in sites}, seed, hidden):
                found[label].append(its)
        plain = np.nanmean(np.array(found["Weighted FedAvg"])[..., 1], axis=1)
        print(f"\n| {name} | {' | '.join(sites)} | Mean accuracy | Mean AUC | AUC less weighted FedAvg's (SE) |")
        for label, its in found.items():
            accuracy, areas = 100 * np.array(its)[..., 0].mean(axis=0), np.nanmean(np.array(its)[..., 1], axis=1)
            gain = f"{(areas - plain).mean():+.3f} ({(areas - plain).std(ddof=1) / np.sqrt(splits):.3f})"
            cells = [*(f"{value:.1f}" for value in (*accuracy, accuracy.mean())), f"{areas.mean():.3f}", gain]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
