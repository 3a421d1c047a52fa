"""A linear mixed model's cross-products, at variances that the method declares. They leave in one of three ways.

- By site and `blurred`: only on a first release, with weights that limit each patient's leverage. This is the gate's
  one exception to full noise.
- By site otherwise: F alone, with each patient's part clipped and full noise.
- In a total, with the site's own random effects integrated out: with jitter and a share of the noise on counts where
  the locks open, and otherwise as F with full noise.

A total less blurred sums would be a small site's own sums, or the part of a patient who was weighted down. So a release
has one or the other: a member sends no blurred sums, and no total is exact once any member has sent some.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.findings import Finding
from wardgate_gate.models.columns import Column, One, Value, splines_of, variables_of
from wardgate_gate.models.random_effects import PatientEffects, SiteEffects, matrix_root
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import NEVER, Block, Condition
from wardgate_gate.protection.by_site import protect
from wardgate_gate.protection.leverage import LEVERAGE
from wardgate_gate.protection.minimum_cell import check_minimum_cell
from wardgate_gate.record import Record
from wardgate_gate.statistics import tables
from wardgate_gate.statistics.base import Output, Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.counts import MaxRows
from wardgate_gate.statistics.mixed_blocks import bounds_with_site, clipped_sums, pair_blocks, with_all_pairs
from wardgate_gate.statistics.mixed_blur import INDEPENDENT, blur_of
from wardgate_gate.statistics.mixed_clipping import clipped_matrices
from wardgate_gate.statistics.mixed_likelihood import (
    Hiding,
    Likelihood,
    best_contrast,
    even_blur,
    followed_contrast,
    outcome_spread,
    outcome_weights,
    weighted_matrices,
    with_site_effects,
)
from wardgate_gate.statistics.mixed_weights import (
    RandomEffects,
    Shape,
    Weighting,
    announce,
    weighting_of,
    weighting_of_release,
)
from wardgate_gate.statistics.model_sums import ModelSums
from wardgate_gate.statistics.model_terms import Basis
from wardgate_gate.statistics.sample import Sample, quoted

_STATED_BLUR_SD = 0.3  # of its log, since the blur's true size is a sum over patients
_ROUGH_FIT_SDS = 2  # the noise on a trial's fit includes what a patient this far out could move it
_ROUGH_FIT_PATIENTS = 1500  # in a larger network the start matters too little to repay more
# Of a patient's part ÷ the sensitivity, which spans ±2 SDs of their residual. A level's SD is at most a half.
_PART_SD = 1 / 8
_MAX_SITE_SCORE = 8  # a χ² on one degree of freedom, less its mean, at three SDs


class Clipping(Record):
    """What one patient may add to sums with full noise. The noise shows these, so they must not come from the data."""

    columns: Floats  # the most for √(x′V⁻¹x), for each column
    residual: Annotated[float, Field(gt=0)]  # the most for x′V⁻¹r, as a multiple of that
    site_traces: Floats  # the most for a site's tr(PM), for each of the site's patterns
    max_rows: MaxRows


class MixedOutput(SumsOutput):
    """Its figures start with the patients and the visits."""

    kind: Literal["mixed-sums"] = "mixed-sums"
    basis: Basis
    repeat: int = 1
    trial: bool = False
    blur: tuple[float, float] | None = None  # on the outcome's column of F and of its slopes, in typical patients
    coefficients: Floats | None = None  # from a trial: the site's own fit, with noise, over the gate's columns
    likelihood: Likelihood | None = None  # with a blur, over the gate's columns

    def in_words(self) -> str:
        if self.trial:
            return "That each level of a mixed model has enough patients here, and rough estimates, with noise."
        return "Weighted sums of the products of each two terms of a mixed model, over all of its patients together."


class MixedSums(Statistic):
    output_type = MixedOutput
    is_on_complete_cases = True
    kind: Literal["mixed-sums"] = "mixed-sums"
    columns: Annotated[tuple[Column, ...], Field(min_length=1)]  # the first is One
    outcome: Value
    patient: RandomEffects
    site: RandomEffects | None = None  # in a total, and only there. Its columns are among `columns`
    coefficients: Floats  # the best known. With full noise, F's last column is of their residuals
    residual_variance: Annotated[float, Field(gt=0)]
    clipping: Clipping
    blurred: bool = False
    trial: bool = False  # only a rough fit leaves. It announces the columns for later weights. Its slot has size 0

    @property
    def uses(self) -> frozenset[str]:
        return variables_of((*self.columns, *self.patient.columns, self.outcome))

    def fits(self, slot: Slot) -> bool:
        parameters = len(self.patient.patterns) + (len(self.site.patterns) if self.site else 0)
        return (
            self.columns[0] == One()
            and max(len(self.columns), len(self.patient.columns)) <= slot.shape[0]
            and (not (self.blurred or parameters) if self.trial else 0 < parameters <= slot.size)
            and (self.site is not None) == slot.total
            and not (self.blurred and slot.total)
            and self.outcome.variable not in variables_of((*self.columns, *self.patient.columns))
        )

    def _model(self, context: Context) -> ModelSums:
        return ModelSums(context.complete_cases(self.uses), (*self.columns, self.outcome))

    def _patients(self, model: ModelSums) -> PatientEffects:
        return self.patient.effects(model.design, model.sample.rows)

    def _counts(self, context: Context, sample: Sample) -> list[Block]:
        max_rows = context.max_rows(sample, self.clipping.max_rows)
        return [tables.count_block(sample, ()), tables.count_block(sample, (), max_rows)]

    def _shape(self, model: ModelSums) -> Shape:
        return Shape(sample=model.sample.shared, columns=model.columns[:-1], patient=self.patient)

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        if not (self.trial or (self.blurred and context.noise.repeat == 1)):
            return super().examine(context)
        model = self._model(context)
        sample = model.sample
        groups = [group for term in model.terms for group in sample.conditions(term.cell, term.numbers) or ()]
        is_large = context.is_large_enough(sample.count(), *(group for group in groups if group.test == "k or more"))
        findings = check_minimum_cell(not is_large, context.k)
        if findings:
            return None, findings
        figures = protect(self._counts(context, sample), context.noise, context.k)
        output = MixedOutput(
            basis=with_all_pairs(model), repeat=context.noise.repeat, trial=self.trial, figures=figures
        )
        if self.trial:
            announce(self._shape(model), context)
            return output.replace(coefficients=self._rough_fit(context, sample)), []
        weighting = self._weighting(context, model)
        findings = LEVERAGE.check(
            weighting is None,
            "By itself or with this site's other sums, it could be solved for one patient or a few.",
            "Nothing. This site's patients still count, through a total or with more noise.",
        )
        return self._with_blur(output, context, model, weighting) if weighting else None, findings

    def _rough_fit(self, context: Context, sample: Sample) -> Array | None:
        """Only on a first release, and where no combination of the terms rests on a few patients.

        Its noise is at least the fit's own standard error. So an exact total, less the sites' rough fits, tells no more
        of a patient who was clipped in them than the total alone does.
        """
        some = replace(sample, rows=sample.rows.take(sample.rows.patient < _ROUGH_FIT_PATIENTS))  # in secret order
        model = ModelSums(some, (*self.columns, self.outcome))
        shape = self._shape(model).widened(())
        weighting = context.noise.repeat == 1 and weighting_of(shape, some, context, only_fit=True)
        if not weighting:
            return None
        patients, patterns, weights = self._patients(model), self.patient.patterns, weighting.weights.in_fit
        (sums,) = clipped_matrices(
            patients, patterns, outcome_weights(patients, patterns), weighting, model.columns[:-1]
        )
        contrast, root = best_contrast(sums), matrix_root(sums[:-1, :-1], -0.5)
        leverage = patients.squares(np.pad(root, ((0, 0), (0, 1)))).sum(axis=0) * weights**2
        of_patients = root @ patients.weighted_sums(leverage * _ROUGH_FIT_SDS**2)[:-1, :-1] @ root
        variance = contrast @ sums @ contrast / len(some.rows)
        variance *= context.turn(f"rough fits of {quoted(self.outcome.variable)}", str(context.noise.turn))
        spread = matrix_root(variance * (np.eye(len(root)) + of_patients))
        return root @ spread @ context.noise.normal("rough fit", len(root)) - contrast[:-1]

    def _weighting(self, context: Context, model: ModelSums) -> Weighting | None:
        """None where these sums may not leave with a blur."""
        # A total, or the sums of another variable from the outcome's column, could be subtracted from these.
        own, sent = self.outcome.variable, context.without_full_noise
        others = {Value.from_bytes(outcome.encode()) for outcome in sent} - {self.outcome}
        if context.is_member or any(other.variable in (own, *context.related.get(own, ())) for other in others):
            return None
        weighting = weighting_of_release(self._shape(model), model.sample, context)
        if weighting and (outcome := self.outcome.to_bytes().decode()) not in sent:
            sent.append(outcome)
        return weighting

    def _with_blur(self, output: MixedOutput, context: Context, model: ModelSums, weighting: Weighting) -> MixedOutput:
        rows, patients, weights = model.sample.rows, self._patients(model), weighting.weights.in_information
        of_outcome = outcome_weights(patients, self.patient.patterns)
        matrices = clipped_matrices(patients, self.patient.patterns, of_outcome, weighting, model.columns[:-1])
        declared = model.basis.change @ np.append(-self.coefficients, 1)
        declared[0] -= matrices[0, 0] @ declared / matrices[0, 0, 0]  # with the site's own intercept
        contrast = self._followed(patients, matrices[0], declared)

        # A task that is sent again keeps its turns, since the same draws at two sizes could be solved for the truth.
        counter = f"blurred sums of {quoted(self.outcome.variable)}"
        turn, shapes = context.turn(counter, ""), context.choices(counter)
        if len(shapes) < turn:
            shapes.append(self._shape(model).replace(followed=(-contrast[:-1]).tolist()).to_bytes().decode())
        in_order = [Shape.from_bytes(shape.encode()) for shape in shapes[:turn]]
        blur = blur_of(weighting, in_order, of_outcome, rows, outcome_spread(patients))
        size = context.noise.scale * math.sqrt(
            context.turn("blurred sums", "")
        )  # the m-th model's counts get a repeat's noise
        hiding = Hiding(context.noise, size, contrast, blur.covariance, weights, INDEPENDENT)
        own = hiding.likelihood(patients, self.patient.patterns, matrices)

        # The residual variance then follows from the noisy number of visits, and gives no clue to the true one.
        ratio = output.figures.values[1] / weights[rows.patient].sum()
        sums = own.sums.copy()
        sums[-1, -1] += (ratio - 1) * (contrast @ sums @ contrast)
        likelihood = own.replace(sums=sums, log_determinant=own.log_determinant * ratio)
        of_sums = blur.of_sums * math.exp(_STATED_BLUR_SD * context.noise.normal("stated blur", 1)[0])
        return output.replace(likelihood=likelihood, blur=(of_sums, blur.of_slopes))

    def _followed(self, patients: PatientEffects, sums: Array, declared: Array) -> Array:
        return followed_contrast(patients, sums, declared if self.coefficients[1:].any() else None)

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        model = self._model(context)
        sample, change, clipping = model.sample, model.basis.change, self.clipping
        contrast = change @ np.append(-self.coefficients, 1)
        bounds = np.append((np.abs(change[:-1, :-1]) * clipping.columns).max(axis=1), clipping.residual)
        patients, counts = self._patients(model), self._counts(context, sample)
        sums = clipped_sums(patients, contrast, bounds)
        output = MixedOutput(basis=with_all_pairs(model), repeat=context.noise.repeat)
        if not self.site or context.route != "total":
            factor, blocks = _beside_a_total(context, sample), pair_blocks(model, output.basis, sums, bounds)
            return output, [*counts, *(block.noisier(factor) for block in blocks)]

        site = change[:, [self.columns.index(column) for column in self.site.columns]]
        sums = SiteEffects(sums, site, self.site.covariance).sums
        sums[-1, -1] = 0
        exact, needs = self._exact(context, patients, site, contrast), self._needs(sample)
        blocks = pair_blocks(model, output.basis, sums, bounds_with_site(model, bounds, site), exact.sums, needs)

        def only_exact(block: Block, name: str, values: Array) -> Block:
            copy = None if block.exact is None else values.ravel()
            return replace(block, name=name, sums=np.zeros(values.size), sensitivity=1.0, exact=copy)

        slopes = [
            only_exact(block, f"slopes{block.name.removeprefix('sums')}", exact.slopes[:, rows, columns].T)
            for block, (rows, columns) in zip(blocks, output.basis.entries, strict=True)
        ]
        scalars = np.concatenate([[exact.log_determinant], exact.traces, exact.squares.ravel()])
        blocks += [*slopes, only_exact(blocks[-1], "scalars", scalars), *self._site_scores(sample, site, sums)]
        return output, [*counts, *blocks]

    def _exact(self, context: Context, patients: PatientEffects, site: Array, contrast: Array) -> Likelihood:
        """Its last column is of the outcome itself: residuals would carry the locked columns' sums with them."""
        assert self.site
        rows, patterns = patients.products.rows, self.patient.patterns
        sums, size, share = patients.sums, len(patterns), 1 / math.sqrt(context.members)
        if not len(rows):
            own = Likelihood(
                sums=sums,
                slopes=np.zeros((size, *sums.shape)),
                traces=np.zeros(size),
                squares=np.zeros((size, size)),
                log_determinant=0.0,
            )
        else:
            followed = self._followed(patients, sums, SiteEffects(sums, site, self.site.covariance).within @ contrast)
            weights = outcome_weights(patients, patterns)
            shape, weights[0] = weights[0] @ weights[0].T, 0  # only the slopes are blurred
            blur = even_blur(weights, shape, rows.patients) * share**2
            jitter = 1 + context.noise.jitter(rows.patients)
            hiding = Hiding(context.noise, share, followed, blur, jitter)
            own = hiding.likelihood(patients, patterns, weighted_matrices(patients, patterns, jitter))
        return with_site_effects(own, site, self.site.covariance, self.site.patterns)

    def _needs(self, sample: Sample) -> list[Condition]:
        """Every sum depends on the random effects' columns, and splines can combine to cover just two pieces."""
        assert self.site
        needs = []
        for term in ModelSums(sample, (*self.patient.columns, *self.site.columns)).terms:
            needs += sample.conditions(term.cell, term.numbers) or [NEVER]
        for name, knots in sorted(splines_of((*self.columns, *self.patient.columns))):
            values = sample.rows.values[name]
            for (low, _), (_, high) in pairwise(pairwise((-math.inf, *knots, math.inf))):
                among = (f"with {quoted(name)} from {low:.12g} to {high:.12g}", (low < values) & (values < high))
                needs.append(sample.count((), among, "none or k"))
        return needs

    def _site_scores(self, sample: Sample, site: Array, sums: Array) -> list[Block]:
        """For the sites' variances under full noise. All of a site's part is clipped, since one patient moves it."""
        assert self.site
        crossed, bounds, blocks = site.T @ sums, self.clipping.site_traces, []
        for number, (pattern, bound) in enumerate(zip(self.site.patterns, bounds, strict=True), 1):
            trace = np.trace(pattern @ crossed @ site)
            score = crossed[:, -1] @ pattern @ crossed[:, -1] / self.residual_variance - trace
            limits = bound * np.array([[-1, 0], [_MAX_SITE_SCORE, 1]])
            block = Block(
                name=f"site variance {number}",
                sums=np.clip([score, trace], *limits),
                sensitivity=(limits[1] - limits[0]) * math.sqrt(2),
                rests_on=(sample.count(),),
                exact=None,
                exact_if=(),
                grows_with=(),
            )
            blocks.append(block)
        return blocks


def _beside_a_total(context: Context, sample: Sample) -> float:
    """A factor that raises a member's noise by site to its patients' chance variation.

    An exact total less the sites' sums would otherwise be rid of that variation, and show whoever was clipped.
    """
    patients = context.noisy_size(sample) if context.is_member and context.noise.repeat == 1 else None
    return max(_PART_SD * math.sqrt(patients or 0), 1)
