"""Whether sums of one outcome, from different studies or kinds of draft, can be solved for a few patients.

Each kind of draft checks itself against its own family: the earlier drafts of that kind, on the same outcome and
patients. Here the families meet. Every draft becomes columns of weights on the patients' outcomes, whatever the
outcome is called and however it is coded, and the recipient is taken to know every weight.
"""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import Draft
from wardgate_gate.drafts.counts import Counts
from wardgate_gate.drafts.cross_products import CrossProducts
from wardgate_gate.drafts.isolation import SAME_OUTCOME, singled_out, span
from wardgate_gate.drafts.network import Weights
from wardgate_gate.drafts.score_sums import ScoreSums
from wardgate_gate.drafts.scores import Scores
from wardgate_gate.models.columns import build
from wardgate_gate.scoring.known import Blurred, Known
from wardgate_gate.scoring.material import Material
from wardgate_gate.scoring.rules import combine_into_few
from wardgate_gate.variables import Number


@dataclass(frozen=True, eq=False)
class Sums:
    """What one draft, as it was sent, tells about one outcome."""

    cohort: Cohort
    draft: Draft
    outcome: str

    @classmethod
    def of(cls, cohort: Cohort, draft: Draft) -> list["Sums"]:
        match draft:
            case Scores() | ScoreSums() | Weights():
                return [cls(cohort, draft, draft.outcome)]
            case CrossProducts():
                return [cls(cohort, draft, draft.outcome.variable)]
            case Counts() if len(draft.uses) == 2 and not (draft.unit == "rows" and cohort.preparation.repeated):
                return [cls(cohort, draft, name) for name in draft.variables]
        return []

    @property
    def column(self) -> str:
        return self.cohort.preparation.sources[self.outcome]

    @cached_property
    def family(self) -> Hashable:
        match self.draft:
            case Scores():
                return self.draft.subject(self.cohort)
            case Weights():
                return self.cohort, self.outcome, self.draft.link, self.draft.start.inputs
            case Counts():
                return self.cohort, self.draft.uses
        return self.cohort, self.outcome, type(self.draft)

    @cached_property
    def rows(self) -> Rows:
        rows = self.cohort.parts[self.draft.describes[0]].only(self.outcome)
        if isinstance(self.draft, Scores | Counts):
            return rows.first.having(self.outcome)
        return rows.having(self.outcome) if isinstance(self.draft, CrossProducts) else rows.having(self.outcome).first

    @cached_property
    def _material(self) -> Material:
        return Material(self.cohort.variables[self.outcome], self.rows.values[self.outcome], None, {})

    @cached_property
    def values(self) -> Array:
        """Rows × the outcome's indicators, as in `Material`. A number is one, in units of two standard deviations."""
        variable, outcomes = self._material.variable, self._material.outcomes
        if isinstance(variable, Number):
            return outcomes[:, None] / (2 * outcomes.std() or 1)
        levels = np.arange(1, len(variable.levels))
        return 1.0 * (outcomes[:, None] >= levels if variable.ordered else outcomes[:, None] == levels)

    @cached_property
    def known(self) -> tuple[Array, Sequence[Blurred], Sequence[Array]]:
        """The exact sums and the blurred ones, as in `Known`, and the groups of rows whose sizes were sent."""
        draft, cohort, each = self.draft, self.cohort, np.eye(self.values.shape[1])
        match draft:
            case Scores():
                sent = draft.added_to(None, cohort)
                counted = np.arange(len(self.rows)) < draft.counted(cohort)
                return sent.outcomes.exact, sent.outcomes.rounded, [group & counted for group in sent.groups]
            case ScoreSums():
                basis = span(draft.design(cohort))
                contrast = self._material.by_indicator(np.arange(len(each) + 1) >= draft.level)[:, None]
                blur = np.sqrt((basis**2).sum(axis=1).max())
                blurred = [Blurred(contrast * column, blur) for column in basis.T]
                return np.kron(contrast, np.ones((len(basis), 1))), blurred, []
            case Counts():
                (other,) = draft.uses - {self.outcome}
                cells = cohort.cells(other, "patients")[~cohort.train.first.lacks(self.outcome)]
                weights = cells[:, None] == np.unique(cells)
            case Weights():
                weights = draft.outcome_weights(cohort)
            case CrossProducts():
                weights = _of_cross_products(draft, cohort.for_model(self.outcome))
        return np.kron(each, weights), [], []

    @cached_property
    def identity(self) -> str:
        """The same for two releases that are the same numbers, blur and all."""
        total = hashlib.sha256(self.draft.to_bytes(packed=True))
        for array in chain((self.rows.key, self.values, self.known[0]), (one.column for one in self.known[1])):
            total.update(array.tobytes())
        return total.hexdigest()


def _of_cross_products(draft: CrossProducts, rows: Rows) -> Array:
    """(a·I + ZCZ′)W for each weighting. A sum of squares counts to first order, through its residuals."""
    design, random = build((*draft.columns, draft.outcome), rows), build(draft.random, rows)
    parts = [(one, design[:, :-1]) for one in draft.weightings]
    if residuals := draft.residuals:
        parts += [(one, design @ np.append(-residuals.coefficients, 1)[:, None]) for one in residuals.weightings]
    weights = [np.ones((len(rows), 1))]
    for one, columns in parts:
        weights.append(one.plain * columns)
        if one.weights is not None:
            inside = one.weights @ rows.per_patient(random[:, :, None] * columns[:, None, :])
            weights[-1] += np.einsum("iq,iqc->ic", random, inside[rows.patient])
    return np.hstack(weights)


def isolates_jointly(new: Sums, earlier: Sequence[Sums], patients: Callable[[Sums], Array]) -> bool:
    """`patients` numbers the patient of each of a draft's rows, alike for all drafts."""
    if all(one.family == new.family for one in earlier):
        return False
    k, own = new.cohort.k, patients(new)
    as_new = {one: turn for one in earlier if (turn := _in_terms_of(new, own, one, patients(one))) is not None}
    if not any(one.family != new.family and np.isin(patients(one), own).any() for one in as_new):
        return False
    distinct = {one.identity: one for one in as_new}
    if new.identity in distinct:
        return False
    every, as_new[new] = [*distinct.values(), new], np.eye(new.values.shape[1])
    owner, places = _one_list_of_rows([one.rows for one in every], [patients(one) for one in every])

    def spread(one: Sums, place: Array, weights: Array) -> Array:
        turn, sums = as_new[one], weights.shape[1]
        turned = np.zeros((len(turn), len(owner), sums))
        turned[:, place] = np.tensordot(turn, weights.reshape(turn.shape[1], len(place), sums), 1)
        return turned.reshape(len(turn) * len(owner), sums)

    placed = list(zip(every, places, strict=True))
    *before, added = (spread(one, place, one.known[0]) for one, place in placed)
    # Each round of a fit repeats the same sums.
    before = [one for at, one in enumerate(before) if not _is_among(one, before[:at])]
    if (is_repeat := _is_among(added, before)) and not new.known[1]:
        return False
    basis = span(np.hstack(before if is_repeat else [*before, added]))
    if not new.known[1] and basis.shape == span(np.hstack(before)).shape:
        return False
    rounded = (Blurred(spread(one, place, its.column[:, None])) for one, place in placed for its in one.known[1])
    known = Known(len(owner), basis, tuple(rounded))
    order = np.argsort(owners := np.tile(owner, len(as_new[new])), kind="stable")
    rows, numbered = Rows({}, {}, owners[order], order, order), np.arange(len(owner))
    groups = [np.isin(numbered, at[group]) for one, at in placed for group in one.known[2]]
    return bool(
        singled_out(known.basis[order], rows, k).any()
        # Blurred sums never isolate a group wholly, so they meet the limit for Scores.
        or (known.rounded and known.singles_out(k) and not Known(len(owner), basis).singles_out(k))
        or (new.known[2] and combine_into_few(groups, k))
    )


def _is_among(weights: Array, others: Sequence[Array]) -> bool:
    return any(np.array_equal(weights, other) for other in others)


def _in_terms_of(new: Sums, own: Array, other: Sums, theirs: Array) -> Array | None:
    """How the other draft's indicators follow from the new one's, on the patients of both. None if they do not."""
    _, here, there = np.intersect1d(own, theirs, return_indices=True)
    if len(here) < new.cohort.k:
        return np.eye(new.values.shape[1], other.values.shape[1]) if new.column == other.column else None
    mine, its = (values - values.mean(axis=0) for values in (new.values[here], other.values[there]))
    turn = np.linalg.lstsq(mine, its, rcond=1e-9)[0]
    if new.column != other.column and not (((mine @ turn) ** 2).sum(0) > SAME_OUTCOME * (its**2).sum(0)).any():
        return None
    if not its.any():
        return np.eye(*turn.shape)
    return np.where(np.abs(turn - turn.round()) < 0.05, turn.round(), turn)


def _one_list_of_rows(every: Sequence[Rows], patients: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Each distinct row's patient, and where each draft's rows are among them.

    Visits are matched by content where all come from one file, and otherwise by their order.
    """
    has_visits = any(rows.patients < len(rows) for rows in every)
    by_content = has_visits and all(np.isin(rows.row_key, every[-1].row_key).any() for rows in every)
    visits = [rows.row_key if by_content else np.arange(len(rows)) - rows.starts[rows.patient] for rows in every]
    visit = np.unique(np.concatenate(visits), return_inverse=True)[1]
    distinct, places = np.unique(np.concatenate(patients) * (size := visit.max() + 1) + visit, return_inverse=True)
    return distinct // size, np.split(places, np.cumsum([len(rows) for rows in every])[:-1])
