"""Whether any combination of released sums comes down to one patient, or to a few.

A sum is a column of weights over the rows. The recipient can form any linear combination of the columns,
so only their span matters. A set of rows carries the share of a combination's squared weights that falls on it.
"""

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.findings import Finding, Rule

REVEALS_PATIENT = Rule("reveals-patient", "blocked", "the sums could be solved for one patient's outcome")
ISOLATES_PATIENT = Rule("isolates-patient", "held", "one patient weighs too much in the sums")
ISOLATES_GROUP = Rule("isolates-group", "held", "the sums could be solved for the outcome of a small group")
QUERY = Rule("model-as-query", "held", "another party's model responds too strongly to a few patients")

MOST_OF_PATIENT = 0.5
MOST_OF_GROUP = 0.9
ALL_OF_IT = 0.999
SAME_OUTCOME = 0.7  # one outcome stands for another if it explains this much of it
_SIMPLER = "Hold this back, or ask the coordinator for a simpler model."


def span(weights: Array) -> Array:
    """An orthonormal basis of the columns. It drops only directions that are lost in the sums' own rounding."""
    norms = np.linalg.norm(weights, axis=0)
    scaled = weights[:, norms > 0] / norms[norms > 0]
    if not scaled.size:
        return scaled
    _, strengths, directions = np.linalg.svd(np.linalg.qr(scaled, mode="r"), full_matrices=False)
    kept = strengths > 1e-11 * strengths[0]
    return scaled @ (directions[kept].T / strengths[kept])


def shares(basis: Array, owner: Array, above: float) -> Array:
    """The most of any combination that each owner's rows carry: exact where over `above`, else a bound under it."""
    result = np.bincount(owner, np.einsum("ij,ij->i", basis, basis))
    sizes = np.bincount(owner)
    if (unsure := np.flatnonzero((result > above) & (sizes > 1))).size:
        order, ends = np.argsort(owner, kind="stable"), np.cumsum(sizes)
        for one in unsure:
            result[one] = np.linalg.norm(basis[order[ends[one] - sizes[one] : ends[one]]], 2) ** 2
    return result


def _best_carried(theirs: Array) -> tuple[float, Array]:
    """The most of any combination that these rows carry, and that combination, from the smaller of two products."""
    if len(theirs) >= theirs.shape[1]:
        carries, directions = np.linalg.eigh(theirs.T @ theirs)
        return carries[-1], directions[:, -1]
    carries, mixtures = np.linalg.eigh(theirs @ theirs.T)
    return carries[-1], mixtures[:, -1] @ theirs / np.sqrt(carries[-1])


def in_exposed_handful(basis: Array, rows: Rows, k: int) -> Array:
    """Flags the patients of a set of fewer than k that carries all of some combination, whatever they share."""
    leverage = np.einsum("ij,ij->i", basis, basis)
    # Such a set has a patient who carries at least 1/(k−1), and so have all who matter in it.
    weight = rows.per_patient(leverage)
    exposed = np.zeros(rows.patients, bool)
    for suspect in np.argsort(-weight)[: min(np.count_nonzero(weight >= ALL_OF_IT / (k - 1)), 4 * k)]:
        handful = np.array([suspect])
        for _ in range(8):
            carries, direction = _best_carried(basis[np.isin(rows.patient, handful)])
            carried = rows.per_patient((basis @ direction) ** 2)
            if carries > ALL_OF_IT:
                return carried > (1 - ALL_OF_IT)
            heaviest = np.sort(np.argpartition(-carried, k - 2)[: k - 1])
            if np.array_equal(heaviest, handful):
                break
            handful = heaviest
    return exposed


def _in_exposed_group(basis: Array, rows: Rows, k: int, alike: Array | None) -> Array:
    if alike is not None:
        small = np.bincount(alike) < k
        theirs = small[alike][rows.patient]
        owner = alike[rows.patient[theirs]]
        exposed = np.isin(alike, np.flatnonzero(shares(basis[theirs], owner, MOST_OF_GROUP) > MOST_OF_GROUP))
        if exposed.any():
            return exposed
    return in_exposed_handful(basis, rows, k)


def singled_out(basis: Array, rows: Rows, k: int, *, alike: Array | None = None) -> Array:
    """Flags patients on whose account `isolates_nobody` finds something. Without them it may find others."""
    heavy = shares(basis, rows.patient, MOST_OF_PATIENT) > MOST_OF_PATIENT
    return heavy if heavy.any() else _in_exposed_group(basis, rows, k, alike)


def isolates_nobody(basis: Array, rows: Rows, k: int, *, alike: Array | None = None) -> list[Finding]:
    """`alike` numbers each patient's group: those with the same categories and visit pattern."""
    share = shares(basis, rows.patient, MOST_OF_PATIENT).max()
    reveals = f"These sums, with those released before, can be combined so that one patient supplies {share:.0%} of "
    reveals += "the result. That would give away the patient's outcome."
    findings = REVEALS_PATIENT.check(share > ALL_OF_IT, reveals, _SIMPLER) or ISOLATES_PATIENT.check(
        share > MOST_OF_PATIENT, reveals, _SIMPLER
    )
    return findings or ISOLATES_GROUP.check(
        _in_exposed_group(basis, rows, k, alike).any(),
        f"These sums, with those released before, can be solved for the outcome of fewer than {k} patients, "
        "such as those with a rare pattern of visits.",
        _SIMPLER,
    )


def is_no_query(basis: Array, rows: Rows, k: int) -> list[Finding]:
    """The stricter limit, for sums whose weights come from a model that another party chose."""
    limit = 1 / (k - 1)
    share = shares(basis, rows.patient, limit).max()
    return QUERY.check(
        share >= limit * (1 - 1e-9),
        f"A model from outside responds so strongly to a few patients that one supplies {share:.0%} of a sum. "
        "A model can be built that way on purpose, to learn those patients' outcomes.",
        "Hold this back. If the site is not small, ask the coordinator why the model behaves like this.",
    )
