"""The fit from the network's totals: one step of Fisher scoring from the point at which they were taken.

The step is Rao's MINQUE (1971), held to valid covariances. It reaches the maximum at once where all patients and sites
are alike, and otherwise comes about ten times closer in each exchange.
"""

from dataclasses import dataclass

import numpy as np

from wardgate.api import Array, MixedOutput, random_effects
from wardgate_peal.fitting import Roots, Solution
from wardgate_peal.likelihood import Layout, Profile
from wardgate_peal.reading import Sums
from wardgate_peal.structure import Structure

# No step divides the residual variance, or the variance of any combination of the sums, by more than this.
MAX_FALL = 100
# A step finds the standard errors about ten times more closely than the estimates, for the same distance moved.
ERRORS_SHARE = 0.15


@dataclass(frozen=True)
class Level:
    """The random effects of patients, or of sites."""

    structure: Structure
    covariance: Array
    units: int


@dataclass(frozen=True)
class Step:
    solution: Solution
    moved: float  # how far it took any fixed effect or standard error, in standard errors


def _profile(layout: Layout, sums: Array, total: Sums, residual: float | None = None) -> Profile:
    """The sites' effects are already integrated out."""
    plain = Layout(layout.fixed, layout.outcome, layout.site[:, :0], Structure(0, "independent"), layout.restricted)
    return Profile(plain, sums[None], total.log_determinant, total.rows, np.zeros((0, 0)), residual)


def score(total: Sums, layout: Layout, patient: Level, site: Level) -> Step:
    """For exact totals. The unknowns are the residual variance, and that times each parameter's change."""
    here, split = _profile(layout, total.sums, total), len(patient.structure)
    explained = here.covariance @ total.slopes * layout.restricted
    freedom = total.rows - layout.fixed.shape[1] * layout.restricted
    traces = total.traces - np.einsum("dii->d", explained)
    squares = total.squares - np.einsum("dij,eji->de", explained, explained)
    information = _positive(np.block([[np.array([[freedom]]), traces[None]], [traces[:, None], squares]]))
    gradient = np.append(0, total.slopes @ here.contrast @ here.contrast / here.residual - traces)
    means = [
        level.structure.covariance(part / level.structure.cells / level.units)
        for level, part in zip((patient, site), np.split(total.traces, [split]), strict=True)
    ]
    ratio, covariances, gain = _best_step(information, gradient, (patient, site), means)
    start = np.concatenate([level.structure.coordinates(level.covariance) for level in (patient, site)])
    end = np.concatenate([patient.structure.coordinates(covariances[0]), site.structure.coordinates(covariances[1])])

    # F(F + ΣΔ·slope)⁻¹F is right to first order, and exact where patients are alike.
    whole = np.column_stack([layout.fixed, here.contrast])
    root = np.linalg.cholesky(whole.T @ total.sums @ whole)
    whitening = np.linalg.solve(root, whole.T)
    growth = np.eye(len(root)) + whitening @ np.tensordot(end - start, total.slopes, 1) @ whitening.T
    back = np.linalg.pinv(whitening)
    sums = back @ random_effects.of_eigenvalues(lambda values: 1 / values.clip(1 / MAX_FALL), growth) @ back.T
    there = _profile(layout, sums, total, here.residual * ratio)
    ratios = whitening.T @ random_effects.matrix_root(growth, -1) @ back.T
    solution = Solution(
        contrast=there.contrast,
        covariance=there.covariance,
        residual=there.residual,
        deviance=here.deviance - gain,
        patient=covariances[0][None],
        site=covariances[1],
        patient_information=means[0][None],
        site_information=means[1],
        between=ratios.T @ np.tensordot(end[split:], total.slopes[split:], 1) @ ratios,
        patients=total.patients,
        rows=total.rows,
        sites=site.units,
        unknown=there.covariance @ total.unknown @ there.covariance,
    )
    fixed = layout.fixed
    before, after = (np.sqrt((fixed.T @ one.covariance @ fixed).diagonal() * one.residual) for one in (here, there))
    moved = (
        np.maximum(np.abs(fixed.T @ (there.contrast - here.contrast)), ERRORS_SHARE * np.abs(after - before)) / after
    )
    return Step(solution, float(moved.max()))


def _positive(information: Array) -> Array:
    """Its noise can leave a parameter that the data hardly fix with no information at all."""
    sizes = np.sqrt(np.abs(information.diagonal())).clip(1e-150)
    scaled = information / np.outer(sizes, sizes)
    return random_effects.of_eigenvalues(lambda values: np.abs(values).clip(1e-4), scaled) * np.outer(sizes, sizes)


def _best_step(
    information: Array, gradient: Array, levels: tuple[Level, Level], means: list[Array]
) -> tuple[float, list[Array], float]:
    """The ratio of the new residual variance to the old, each level's new covariance, and the fall in the deviance."""
    from scipy.optimize import minimize

    start = np.concatenate([level.structure.coordinates(level.covariance) for level in levels])
    roots = [
        Roots(level.structure, level.covariance[None], mean[None], np.array([level.units]))
        for level, mean in zip(levels, means, strict=True)
    ]
    ends, unit = np.cumsum([1, len(roots[0].start)]), 1 / np.sqrt(information[0, 0])

    def objective(point: Array) -> tuple[float, Array]:
        (scaled,), *parts = np.split(point, ends)
        pairs = list(zip(levels, roots, parts, strict=True))
        end = np.concatenate([level.structure.coordinates(root.covariances(part)[0]) for level, root, part in pairs])
        step = np.append(scaled * unit - 1, end - scaled * unit * start)
        slope = information @ step - gradient
        slopes = [np.array([(slope[0] - slope[1:] @ start) * unit])]
        for (level, root, part), its in zip(pairs, np.split(slope, ends)[1:], strict=True):
            slopes.append(root.gradient(part, level.structure.matrix(its / level.structure.cells)[None]))
        return float(step @ (slope - gradient) / 2), np.concatenate(slopes)

    begin = np.concatenate([[1 / unit], *(root.start for root in roots)])
    bounds = [(1 / unit / MAX_FALL, None)] + [(None, None)] * (len(begin) - 1)
    settings = {"gtol": 1e-9, "ftol": 1e-15, "maxiter": 2000, "maxcor": 30}
    best = minimize(objective, begin, jac=True, method="L-BFGS-B", bounds=bounds, options=settings)
    (scaled,), *parts = np.split(best.x, ends)
    ratio = float(scaled * unit)
    return ratio, [root.covariances(part)[0] / ratio for root, part in zip(roots, parts, strict=True)], -float(best.fun)


def under_noise(total: Sums, output: MixedOutput, layout: Layout, patient: Level, site: Level, residual: float) -> Step:
    """The patients' variances stay as the sites' own fits gave them. The sites' move as far as the noise allows."""
    here, sent = _profile(layout, total.sums, total, residual), output.figures.select("site variance")
    (scores, traces), (of_scores, of_traces) = sent.values.reshape(-1, 2).T, np.sqrt(sent.variances.reshape(-1, 2).T)
    squares = np.maximum(traces, 2 * of_traces) ** 2 / site.units
    is_variance = np.einsum("dii->d", site.structure.patterns) > 0
    start = site.structure.coordinates(site.covariance)
    trust = start**2 / (start**2 + (of_scores / squares) ** 2)
    end = np.clip(start + trust * scores / squares, start / 2, 4 * start) * is_variance
    crossed = total.sums @ layout.site  # as if the sites were alike
    solution = Solution(
        contrast=here.contrast,
        covariance=here.covariance,
        residual=residual,
        deviance=None,
        patient=patient.covariance[None],
        site=site.structure.matrix(end),
        patient_information=np.eye(len(patient.covariance))[None],
        site_information=np.eye(len(site.covariance)),
        between=crossed @ site.covariance @ crossed.T / site.units,
        patients=total.patients,
        rows=total.rows,
        sites=site.units,
        noise=here.covariance @ total.noise(here.contrast) @ here.covariance / residual,
        unknown=here.covariance @ total.unknown @ here.covariance,
    )
    return Step(solution, 0.0)
