"""The fit from the network's totals: one step of Fisher scoring from the point at which they were taken.

The step is Rao's MINQUE (1971), held to valid covariances. It reaches the maximum at once where all patients and sites
are alike, and otherwise comes about ten times closer in each exchange.
"""

from dataclasses import dataclass

import numpy as np

from wardgate.api import Array
from wardgate.api.specialised import MixedOutput, random_effects
from wardgate_peal.fitting import Parametrisation, Solution
from wardgate_peal.likelihood import Layout, Profile
from wardgate_peal.released import ReleasedSums
from wardgate_peal.structure import Structure

# No step divides the residual variance, or the variance of any combination of the sums, by more than this.
MAX_FALL = 100
# A step finds the standard errors about ten times more closely than the estimates, for the same distance moved.
ERRORS_SHARE = 0.15


@dataclass(frozen=True)
class Component:
    """The random effects of patients, or of sites."""

    structure: Structure
    covariance: Array
    units: int  # how many patients, or sites

    @property
    def coordinates(self) -> Array:
        return self.structure.coordinates(self.covariance)


@dataclass(frozen=True)
class Step:
    solution: Solution
    moved: float  # how far it took any fixed effect or standard error, in standard errors


def _profile(layout: Layout, sums: Array, total: ReleasedSums, residual: float | None = None) -> Profile:
    """The sites' effects are already integrated out."""
    plain = Layout(layout.fixed, layout.outcome, layout.site[:, :0], Structure(0, "independent"), layout.restricted)
    return Profile(plain, sums[None], total.log_determinant, total.rows, np.zeros((0, 0)), residual)


def exact_step(total: ReleasedSums, layout: Layout, patient: Component, site: Component) -> Step:
    """For exact totals. The unknowns are the residual variance, and that times each parameter's change."""
    here, split = _profile(layout, total.sums, total), len(patient.structure)
    explained = here.covariance @ total.slopes * layout.restricted
    freedom = total.rows - layout.fixed.shape[1] * layout.restricted
    traces = total.traces - np.einsum("dii->d", explained)
    squares = total.squares - np.einsum("dij,eji->de", explained, explained)
    information = _positive_definite(np.block([[np.array([[freedom]]), traces[None]], [traces[:, None], squares]]))
    gradient = np.append(0, total.slopes @ here.contrast @ here.contrast / here.residual - traces)
    means = [  # of Z′V⁻¹Z
        component.structure.covariance(part / component.structure.cells / component.units)
        for component, part in zip((patient, site), np.split(total.traces, [split]), strict=True)
    ]
    ratio, covariances, gain = _best_step(information, gradient, patient, site, means)
    start = np.append(patient.coordinates, site.coordinates)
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
        noise=np.zeros_like(there.covariance),
        unknown=there.covariance @ total.unknown @ there.covariance,
    )
    return Step(solution, _distance(here, there, layout.fixed))


def _distance(here: Profile, there: Profile, fixed: Array) -> float:
    before, after = (np.sqrt((fixed.T @ fit.covariance @ fixed).diagonal() * fit.residual) for fit in (here, there))
    of_estimates, of_errors = np.abs(fixed.T @ (there.contrast - here.contrast)), np.abs(after - before)
    return float((np.maximum(of_estimates, ERRORS_SHARE * of_errors) / after).max())


def _positive_definite(information: Array) -> Array:
    """Its noise can leave a parameter that the data hardly fix with no information at all."""
    sizes = np.sqrt(np.abs(information.diagonal())).clip(1e-150)
    scaled = information / np.outer(sizes, sizes)
    return random_effects.of_eigenvalues(lambda values: np.abs(values).clip(1e-4), scaled) * np.outer(sizes, sizes)


def _best_step(
    information: Array, gradient: Array, patient: Component, site: Component, means: list[Array]
) -> tuple[float, list[Array], float]:
    """Minimise the deviance's quadratic approximation over valid covariances.

    This gives the ratio of the new residual variance to the old, both new covariances, and the fall in the deviance.
    """
    from scipy.optimize import minimize

    structures = patient.structure, site.structure
    start = np.append(patient.coordinates, site.coordinates)
    of_patients, of_sites = (
        Parametrisation(component.structure, component.covariance[None], mean[None], np.array([component.units]))
        for component, mean in zip((patient, site), means, strict=True)
    )
    splits, ratio_se = [1, 1 + len(patient.structure)], 1 / np.sqrt(information[0, 0])

    def unpack(point: Array) -> tuple[float, list[Array]]:
        """The ratio, and that times each covariance."""
        (steps,), patient_part, site_part = np.split(point, splits)
        return 1 + steps * ratio_se, [of_patients.covariances(patient_part)[0], of_sites.covariances(site_part)[0]]

    def objective(point: Array) -> tuple[float, Array]:
        ratio, covariances = unpack(point)
        end = np.concatenate(list(map(Structure.coordinates, structures, covariances)))
        step = np.append(ratio - 1, end - ratio * start)
        in_step = information @ step - gradient
        in_point = [[(in_step[0] - in_step[1:] @ start) * ratio_se]]
        parts = zip(
            structures, (of_patients, of_sites), np.split(point, splits)[1:], np.split(in_step, splits)[1:], strict=True
        )
        for structure, parametrisation, part, in_part in parts:
            in_point.append(parametrisation.gradient(part, structure.matrix(in_part / structure.cells)[None]).tolist())
        return float(step @ (in_step - gradient) / 2), np.concatenate(in_point)

    bounds = [((1 / MAX_FALL - 1) / ratio_se, None)] + [(None, None)] * len(start)
    settings = {"gtol": 1e-9, "ftol": 1e-15, "maxiter": 2000, "maxcor": 30}
    best = minimize(objective, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=settings)
    ratio, covariances = unpack(best.x)
    return float(ratio), [covariance / ratio for covariance in covariances], -float(best.fun)


def noisy_step(
    total: ReleasedSums, output: MixedOutput, layout: Layout, patient: Component, site: Component, residual: float
) -> Step:
    """The patients' variances stay as the sites' own fits gave them. The sites' move as far as the noise allows."""
    here, sent = _profile(layout, total.sums, total, residual), output.figures.select("site variance")
    (scores, traces), (of_scores, of_traces) = sent.values.reshape(-1, 2).T, np.sqrt(sent.variances.reshape(-1, 2).T)
    squares = np.maximum(traces, 2 * of_traces) ** 2 / site.units
    is_variance = np.einsum("dii->d", site.structure.patterns) > 0
    start = site.coordinates
    reliability = start**2 / (start**2 + (of_scores / squares) ** 2)
    end = np.clip(start + reliability * scores / squares, start / 2, 4 * start) * is_variance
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
