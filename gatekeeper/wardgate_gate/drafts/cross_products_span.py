"""All that can be formed from a study's cross-products by linear combination, as an orthonormal basis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.cross_products_weights import Weights
from wardgate_gate.drafts.isolation import ALL_OF_IT, MOST_OF_GROUP, MOST_OF_PATIENT, in_exposed_handful

# Sums leave rounded to PRECISION/√patients of their largest possible size, or up to ten times finer.
PRECISION = 1e-6
# A combination of sums that cancels to this share of their size is far below that rounding.
LOST_IN_ROUNDING = 1e-9
HEAVY_ONE_IN = 16


def rounded(sums: Array, sizes: Array, patients: int) -> Array:
    decimals = -np.floor(np.log10(np.where(sizes > 0, sizes, 1) * PRECISION / np.sqrt(patients)))
    return np.array(
        [round(*pair) for pair in zip(sums.ravel().tolist(), map(int, decimals.ravel()), strict=True)]
    ).reshape(sums.shape)


def joint_span(parts: Sequence[Weights], rows: Rows, k: int, alike: Array) -> tuple[Array, Rows] | None:
    """An orthonormal basis of all combinations of the sums, and the patient of each of its rows.

    None where a bound already shows that nobody is singled out, which spares a large site most of the work.
    """
    ends = np.cumsum([part.inside.shape[1] for part in parts])
    every = np.eye(ends[-1])
    own = [every[end - part.inside.shape[1] : end] for part, end in zip(parts, ends, strict=True)]
    squared = [its[len(its) - part.squares.shape[1] :] for part, its in zip(parts, own, strict=True)]
    mixed = [part.mixing @ its for part, its in zip(parts, own, strict=True)]
    blocks = [
        _Block([part.outside[None] for part in parts], rows.patient, np.vstack(mixed)),
        _Block([part.inside for part in parts], np.arange(rows.patients), every),
        _Block([part.squares for part in parts], np.arange(rows.patients), np.vstack(squared)),
    ]
    small = np.vstack([block.triangle() for block in blocks])
    norms = np.linalg.norm(small, axis=0)
    norms[norms == 0] = np.inf
    _, strengths, directions = np.linalg.svd(small / norms, full_matrices=False)
    kept = strengths > LOST_IN_ROUNDING
    whitening = (directions[kept] / norms).T / strengths[kept]

    def basis_for(patients: Array) -> tuple[Array, Rows]:
        bases, owners = zip(*(block.basis(whitening, patients) for block in blocks), strict=True)
        order = np.argsort(owner := np.concatenate(owners), kind="stable")
        return np.vstack(bases)[order], rows.only().take(rows.starts[owner[order]])

    carried = np.sum([block.carried(whitening) for block in blocks], axis=0)
    if carried.max() < MOST_OF_PATIENT and (np.bincount(alike, carried)[np.bincount(alike) < k] < MOST_OF_GROUP).all():
        # Only a handful with nothing in common could still be exposed. Its lighter members add no more than `rest`.
        heaviest = np.argsort(-carried)
        count = rows.patients // HEAVY_ONE_IN
        rest = carried[heaviest[count:][: k - 1]].sum()
        if carried[heaviest[: k - 1]].sum() < MOST_OF_GROUP:
            return None
        if count >= k and rest < MOST_OF_PATIENT:
            basis, theirs = basis_for(np.isin(np.arange(rows.patients), heaviest[:count]))
            if not in_exposed_handful(basis / np.sqrt(1 - rest / ALL_OF_IT), theirs, k).any():
                return None
    return basis_for(np.ones(rows.patients, bool))


@dataclass(frozen=True)
class _Block:
    """Some of the rows of the sums' weights, stored as a few vectors that each sum mixes."""

    vectors: Sequence[Array]  # each is terms × vectors × entries
    owner: Array  # each entry's patient
    mixing: Array  # vectors × sums

    def _pieces(self) -> Iterator[tuple[slice, Array]]:
        """Rows × vectors, small enough for the processor's cache."""
        step = max(2048, 8 * len(self.mixing)) // len(self.vectors[0]) + 1
        for start in range(0, len(self.owner), step):
            yield (entries := slice(start, start + step)), self._rows(entries)

    def _rows(self, entries: slice | Array) -> Array:
        joined = np.concatenate([one[:, :, entries].swapaxes(0, 1) for one in self.vectors])
        return joined.reshape(len(joined), joined.shape[1] * joined.shape[2]).T

    def triangle(self) -> Array:
        """A small matrix whose columns have the same lengths and angles as the sums have here."""
        return (
            np.linalg.qr(np.vstack([np.linalg.qr(rows, mode="r") for _, rows in self._pieces()]), mode="r")
            @ self.mixing
        )

    def carried(self, whitening: Array) -> Array:
        """Each patient's leverage, summed over their rows."""
        shortened, leverage = np.linalg.qr((self.mixing @ whitening).T, mode="r"), np.empty(len(self.owner))
        for entries, rows in self._pieces():
            basis = shortened @ rows.T
            leverage[entries] = np.einsum("ij,ij->j", basis, basis).reshape(len(self.vectors[0]), -1).sum(axis=0)
        return np.bincount(self.owner, leverage)

    def basis(self, whitening: Array, patients: Array) -> tuple[Array, Array]:
        entries = np.flatnonzero(patients[self.owner])
        return self._rows(entries) @ (self.mixing @ whitening), np.tile(self.owner[entries], len(self.vectors[0]))
