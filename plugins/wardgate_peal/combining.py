"""The coordinator's fit from the sites' sums, and whether it needs another exchange."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wardgate.api import Array, Ask, Done, Replies, rounded
from wardgate.api.specialised import MixedOutput, random_effects
from wardgate_peal import accuracy, fisher_scoring, messages, problems, tasks
from wardgate_peal.fisher_scoring import Component
from wardgate_peal.fitting import Problem, Solution
from wardgate_peal.inference import Estimates, SiteEffect, site_effects
from wardgate_peal.messages import SUMS, TOTAL, Contribution, FirstExchange, NetworkFit, Request, Result, Route, State
from wardgate_peal.released import ReleasedSums, variances_in
from wardgate_peal.series import Series, SeriesLikelihood
from wardgate_peal.structure import Structure
from wardgate_peal.terms import Terms

# The deviance's gradient, in standard errors of the variances, above which the optimiser has stopped early.
MAX_GRADIENT = 0.01
# Totals go on while another exchange could remove this share of the tolerance.
WORTH_AN_EXCHANGE = 0.3
_INWARD = 0.1
SIZE_IF_NOT_SHOWN = 10  # patients


def combine(terms: Terms, state: State, replies: Replies) -> Ask | Done:
    assert state.first
    route = _InTotal if state.task.request == "total" else _BySite
    return route(terms, state, state.first, replies).conclude()


@dataclass
class _Exchange:
    """What the two routes share."""

    terms: Terms
    state: State
    first: FirstExchange
    replies: Replies

    @property
    def is_per_site(self) -> bool:
        return self.terms.options.patient_variances == "per-site"

    def result(
        self,
        fit: Solution,
        owners: Sequence[str],
        contributions: dict[str, Contribution],
        error: float,
        effects: Sequence[SiteEffect],
    ) -> Result:
        """`owners` names the site of each G in the fit, and is empty if one serves for all."""
        return Result(
            knots=self.terms.knots,
            diagnostics=self.first.diagnostics,
            estimates=Estimates.of(fit, self.terms, owners, effects),
            residual=fit.residual,
            patient_covariances=dict(zip(owners or [""], fit.patient, strict=True)),
            average_contrast=fit.contrast,
            average_covariance=fit.covariance_with_noise,
            contributions=contributions,
            left_out=self.state.left_out,
            error=error,
            exchanges=self.state.step,
        )

    def done(self, result: Result) -> Done:
        """With an earlier fit by site, if that was closer."""
        earlier = self.state.by_site
        if earlier and earlier.error < result.error:
            result = earlier.replace(exchanges=result.exchanges)
        return Done(result, list(result.contributions), left_out=result.left_out)

    def ask(self, fit: Solution, request: Request, by_site: Result | None, own: dict[str, Array] | None = None) -> Ask:
        """One more exchange, at this fit. `own` holds the G of each site that has its own."""
        variance, visits = self.first.outcome_variance, self.first.mean_visits
        patient, coefficients = fit.patient.mean(axis=0), -fit.contrast[:-1]
        task = tasks.task_at(self.terms, fit.residual, patient, fit.site, coefficients, variance, visits)
        task = task.replace(request=request, own_covariances=own or {})
        if request == "total" and self.is_per_site and fit.deviance is not None:
            covariance = tasks.six_figures(fit.covariance - fit.unknown)
            network_fit = NetworkFit(contrast=rounded(fit.contrast), covariance=covariance, sites=fit.sites)
            task = task.replace(network_fit=network_fit)
        return Ask(task, self.state.replace(step=self.state.step + 1, task=task, by_site=by_site))


class _BySite(_Exchange):
    def conclude(self) -> Ask | Done:
        self._read()
        fit, result, removable = self._fit()
        done, tolerance = self.done(result), self.terms.options.tolerance
        if self.state.step > 2 or (removable <= tolerance and not result.has_full_noise):
            return done

        sites, noisy, own = tuple(self.state.series), self._noisy_sites(), {}
        if self.is_per_site:
            own = dict(zip(sites, map(tasks.six_figures, self.terms.structure.coordinates(fit.patient)), strict=True))
        if noisy:  # the coefficients allow tighter bounds, and so less noise
            return replace(self.ask(fit, "noisy", None, own), sites=noisy, provisional=done)
        ask = replace(self.ask(fit, "closer", result, own), sites=sites)
        why = (
            f"The estimates may be up to {result.error:.2g} standard errors from those of the pooled rows, and the "
            f"study's tolerance is {tolerance:g}. One more exchange may bring them closer."
        )
        return replace(done, offer=(why, ask))

    def _read(self) -> None:
        """Add the replies to the state. A site that sent nothing new keeps its earlier series."""
        task, structure, series = self.state.task, self.terms.structure, dict(self.state.series)
        left_out = self.state.left_out | problems.reasons(self.terms.design, self.replies, SUMS)
        for site, reply in self.replies.items():
            output = reply.outputs.get(SUMS)
            if not isinstance(output, MixedOutput):
                continue
            try:
                sums = ReleasedSums.read(output, task.coefficients, len(structure))
            except ValueError:
                left_out[site] = "its sums do not fit the model; check that it runs the same version of Wardgate"
                continue
            centre = structure.covariance(task.covariance_at(site))
            series[site] = Series.around(centre, task.coefficients, sums, output.blur, structure)
        left_out = {site: why for site, why in left_out.items() if site not in series}
        if not series:
            raise problems.nobody_contributed(left_out)
        self.state = self.state.replace(series=series, left_out=left_out)

    def _noisy_sites(self) -> tuple[str, ...]:
        return tuple(site for site, series in self.state.series.items() if not series.released.has_slopes)

    def _fit(self) -> tuple[Solution, Result, float]:
        """With the part of the error that another exchange could remove."""
        terms, task, structure = self.terms, self.state.task, self.terms.structure
        sites, series, noisy = list(self.state.series), list(self.state.series.values()), self._noisy_sites()
        released = [of_site.released for of_site in series]
        likelihood, layout = SeriesLikelihood(series, structure), terms.layout(len(sites))
        problems.check_estimable(terms, layout, released)
        start = likelihood["centre"]
        if not self.is_per_site:
            # The task's G can lie on the edge of what a site's earlier series allows, so start a little inside.
            common, centres = structure.covariance(task.patient_covariance), start[~np.isin(sites, noisy)]
            inward = _INWARD * (centres.mean(axis=0) - common) if len(centres) else 0
            start = np.broadcast_to(common + inward, start.shape)
        problem = Problem(likelihood, layout, structure, not self.is_per_site, task.residual if noisy else None)
        optimum = problem.solve(start)
        fit, effects = problem.solution(optimum), optimum.profile.sites
        errors = np.where(np.isin(sites, noisy), 0, accuracy.errors_by_site(likelihood, optimum, terms))
        removable, of_skew = (accuracy.bound_by_site(part, likelihood.patients) for part in errors)
        error = float(np.hypot(removable, accuracy.cost_of_clipping(terms, self.first, of_skew)))
        if noisy:
            fit = _with_noise(fit, released, effects.within)
            if len(noisy) == len(sites):  # then nothing speaks of G but the sites' own fits
                fit = replace(fit, patient=start)
            error = float(np.hypot(error, accuracy.bound_under_noise(fit, terms)))

        contributions = {
            site: Contribution.of(Route.NOISY_BY_SITE if site in noisy else Route.BY_SITE, sums.patients, sums.rows)
            for site, sums in zip(sites, released, strict=True)
        }
        shares = likelihood.patients / likelihood.patients.sum()
        to_average = np.tensordot(shares, effects.within, 1)
        uncertainty = layout.site @ np.tensordot(shares**2, effects.uncertainty, 1) @ layout.site.T
        result = self.result(fit, sites, contributions, error, site_effects(fit, effects, terms, sites)).replace(
            skewed=tuple(self.first.skews),
            average_contrast=to_average @ fit.contrast,
            average_covariance=to_average @ fit.covariance_with_noise @ to_average.T + uncertainty,
            held_back=bool(likelihood.distances(optimum.patient)[2].any()),
            converged=optimum.gradient < MAX_GRADIENT,
        )
        return fit, result, removable


def _with_noise(fit: Solution, released: Sequence[ReleasedSums], within: Array) -> Solution:
    """Add the sandwich covariance of the gate's noise. `within` gives each site's contrast from the network's."""
    meat = sum(own.T @ sums.noise(own @ fit.contrast) @ own for own, sums in zip(within, released, strict=True))
    return replace(
        fit,
        deviance=None,
        noise=fit.covariance @ meat @ fit.covariance / fit.residual,
        unknown=fit.covariance @ sum(sums.unknown for sums in released) @ fit.covariance,
    )


class _InTotal(_Exchange):
    def conclude(self) -> Ask | Done:
        terms, task, design = self.terms, self.state.task, self.terms.design
        output = self.replies.total(TOTAL, MixedOutput)
        sites = [site for site in self.replies.covered[TOTAL] if site not in design.evaluate_only]
        outside = [site for site in problems.reasons(design, self.replies, TOTAL) if site not in sites]
        self.state = self.state.replace(left_out=dict.fromkeys(outside, "it is not a member of the network's totals"))

        self._read_sums_by_site()
        step = self._step(output, len(sites))
        fit, own = step.solution, variances_in(self.replies, messages.OWN_VARIANCES, len(terms.structure))
        if task.network_fit:
            coordinates = [variances.values for variances in own.values()] or [task.patient_covariance]
            covariances = terms.structure.covariance(np.array(coordinates))
            information = np.broadcast_to(np.eye(terms.structure.size), covariances.shape)
            fit = replace(fit, patient=covariances, patient_information=information)

        diagnostics = self.first.diagnostics
        patients, visits = messages.sizes_by_site(diagnostics.patients), messages.sizes_by_site(diagnostics.visits)
        if fit.deviance is None:
            route, removable, error = Route.NOISY_TOTAL, np.inf, accuracy.bound_under_noise(fit, terms)
        else:
            route, sizes = Route.TOTAL, np.array([patients.get(site, SIZE_IF_NOT_SHOWN) for site in sites])
            removable, error = accuracy.bound_in_total(fit, step.moved, terms, task, sizes, self.first)
        contributions = {site: Contribution.of(route, patients.get(site), visits.get(site)) for site in sites}
        done = self.done(self.result(fit, list(own), contributions, error, self._site_effects(fit)))

        tolerance = terms.options.tolerance
        is_close_enough = self.first.has_only_large_sites and max(error, removable) <= tolerance
        if is_close_enough or self.state.step == messages.MAX_EXCHANGES or removable < WORTH_AN_EXCHANGE * tolerance:
            return done
        if task.network_fit:  # the sites' own G's leave with noise, so they start again from the common one
            fit = replace(fit, patient=terms.structure.covariance(task.patient_covariance)[None])
        return replace(self.ask(fit, "total", None), provisional=done)

    def _read_sums_by_site(self) -> None:
        """Large sites send them beside their first total, with noise."""
        for site, reply in self.replies.items():
            output = reply.outputs.get(SUMS)
            if isinstance(output, MixedOutput):
                sums = ReleasedSums.read(output, self.state.task.coefficients, len(self.terms.structure), to_fit=False)
                self.state = self.state.replace(noisy_sums=self.state.noisy_sums | {site: sums})

    def _site_effects(self, fit: Solution) -> list[SiteEffect]:
        sent, layout = self.state.noisy_sums, self.terms.layout(fit.sites)
        if len(sent) < 2:
            return []
        effects = random_effects.SiteEffects(np.array([sums.sums for sums in sent.values()]), layout.site, fit.site)
        noise = [sums.noise(within @ fit.contrast) for sums, within in zip(sent.values(), effects.within, strict=True)]
        return site_effects(fit, effects, self.terms, list(sent), layout.site.T @ np.array(noise) @ layout.site)

    def _step(self, output: MixedOutput, sites: int) -> fisher_scoring.Step:
        task, layout = self.state.task, self.terms.layout(sites)
        if task.network_fit:  # each site has found its own G, and the one parameter is their common size
            structure, covariance = Structure(1, "independent"), np.ones((1, 1))
        else:
            structure, covariance = self.terms.structure, self.terms.structure.covariance(task.patient_covariance)
        total = ReleasedSums.read(output, task.coefficients, len(structure) + len(layout.site_structure))
        problems.check_estimable(self.terms, layout, [total])
        patient = Component(structure, covariance, total.patients)
        site = Component(layout.site_structure, layout.site_structure.covariance(task.site_covariance), sites)
        if total.has_slopes:
            return fisher_scoring.exact_step(total, layout, patient, site)
        if not self.first.has_variances:
            raise problems.too_small_for_noise()
        return fisher_scoring.noisy_step(total, output, layout, patient, site, task.residual)
