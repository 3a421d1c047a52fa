"""The PEAL paper's simulation, each replicate through the gate: bias and coverage, with box plots.

python -m tests.benchmarks.peal_simulation [--replicates 5000] [--figure biases.svg]
"""

import argparse
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from tests.support.mixed_models import play_peal
from wardgate import api
from wardgate.report.drawing.figure import figure_svgs

EFFECTS = {"binary1": 2, "binary2": 4, "binary3": 6, "number1": 3, "number2": 5, "number3": 7}
SITE_SD, RESIDUAL_SD = 0.5, 1.0
VARIABLES = {
    **{n: api.Category(levels=("no", "yes")) if "binary" in n else api.Number(range=(-8, 8)) for n in EFFECTS},
    "visit": api.Number(range=(1, 10)),
    "y": api.Number(range=(-80, 90)),
}
OPTIONS = {
    "outcome": "y",
    "time": "visit",
    "fixed": list(EFFECTS),
    "intercept": False,
    "patient_slopes": list(EFFECTS),
    "patient_covariance": "common-slopes",
    "patient_variances": "per-site",
}
VARIANCES = ("site intercept", "patient intercept", "patient slopes", "residual")


def make_site(rng, intercept_sd, slope_sd):
    """The paper does not say whether covariates change between a patient's visits. Here they do."""
    visits = rng.integers(1, 11, rng.integers(300, 501))
    patient = np.repeat(np.arange(len(visits)), visits)
    x = np.hstack([rng.random((len(patient), 3)) < 0.3, rng.normal(size=(len(patient), 3))])
    slopes = list(EFFECTS.values()) + rng.normal(0, slope_sd, (len(visits), 6))
    y = rng.normal(0, SITE_SD) + rng.normal(0, intercept_sd, len(visits))[patient] + (x * slopes[patient]).sum(axis=1)
    visit = np.concatenate([np.arange(1, count + 1) for count in visits])
    y += rng.normal(0, RESIDUAL_SD, len(y))
    return {"patient": patient, "visit": visit, "y": y, **dict(zip(EFFECTS, x.T, strict=True))}


def replicate(seed):
    """Each effect's error, whether its interval covers, the errors of four variances, and how the fit went."""
    rng = np.random.default_rng(seed)
    sds = np.column_stack([rng.uniform(0.1, 1, 3), rng.uniform(0.25, 0.75, 3)])
    tables = {f"site {number}": make_site(rng, *its) for number, its in enumerate(sds)}
    played = play_peal(tables, OPTIONS, variables=VARIABLES, seed=seed)
    estimates, truth = played.result.estimates, list(EFFECTS.values())
    site, first, *_ = estimates.spreads
    variances = np.array([site.sds[0], *first.sds[:2], estimates.residual_sd]) ** 2
    return [
        *(effect.estimate - true for effect, true in zip(estimates.fixed, truth, strict=True)),
        *(variances - np.array([SITE_SD, *sds[0], RESIDUAL_SD]) ** 2),
        *(effect.low <= true <= effect.high for effect, true in zip(estimates.fixed, truth, strict=True)),
        played.result.exchanges,
        len(played.result.contributions),
        estimates.distance(played.pooled()),
        played.result.error,
    ]


def box_plots(errors):
    def panel(title, names, values):
        boxes = np.quantile(values, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0).T
        marks = api.Boxes(y=tuple(map(float, range(len(names)))), boxes=tuple(map(tuple, boxes.tolist())))
        label = "Estimate less the true value"
        return api.Panel(title=title, x_label=label, y_ticks=tuple(names), marks=(api.Guide(axis="x"), marks))

    panels = (panel("Fixed effects", EFFECTS, errors[:, :6]), panel("Variances", VARIANCES, errors[:, 6:]))
    return api.Figure(title="Bias", panels=panels, caption="Whiskers hold 95% of the replicates.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--figure", type=Path, default=Path("peal-biases.svg"))
    arguments = parser.parse_args()
    table = np.array(Parallel(n_jobs=-1)(delayed(replicate)(seed) for seed in range(arguments.replicates)), float)
    errors, covered, (exchanges, sites, distance, bound) = table[:, :10], table[:, 10:16], table[:, 16:].T
    print(f"{'':18} {'bias':>8} {'± its SE':>9} {'coverage':>9}")
    for position, name in enumerate([*EFFECTS, *VARIANCES]):
        its, coverage = errors[:, position], f"{covered[:, position].mean():9.1%}" if name in EFFECTS else ""
        print(f"{name:18} {its.mean():8.4f} {its.std() / np.sqrt(len(its)):9.4f} {coverage}")
    print(f"Two exchanges in {np.mean(exchanges == 2):.1%}, and all sites in {np.mean(sites == 3):.1%} of {len(table)}")
    print(
        f"Distance from the pooled fit: median {np.median(distance):.2g}, largest {distance.max():.2g} standard "
        f"errors. The reported bound held in {np.mean(distance <= bound):.1%}."
    )
    arguments.figure.write_text(figure_svgs(box_plots(errors))[0], encoding="utf-8")


if __name__ == "__main__":
    main()
