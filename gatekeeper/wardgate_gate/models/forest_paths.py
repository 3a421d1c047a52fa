"""The evaluator of trees. It follows paths instead of rows: one bit says whether a row takes a path.

A forest is a constant plus one term for each split, which applies to the rows that go left there. Splits that
share a path, in any tree of any forest, become one term, and eight terms are summed by one table look-up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows

LEAF = -1
_BITS_AT_ONCE = 2**27
_ROWS_AT_ONCE = 2**14
_CODES_AT_ONCE = 2**20  # to stay in the processor's cache
_TABLE_STARTS = 256 * np.arange(16, dtype=np.uint16)[:, None]  # of the tables that are looked up together


@dataclass(frozen=True, eq=False)
class Nodes:
    """The arrays of one `Forest`. A node's test is twice its cut, plus one if a missing value goes left."""

    features: tuple[str, ...]
    base: float
    roots: Array
    feature: Array
    test: Array
    left: Array
    value: Array


class Paths:
    """Path 0 is taken by every row. Distinct split s sends its rows down the paths 2s + 1 (left) and 2s + 2."""

    def __init__(self, forests: Sequence[Nodes]) -> None:
        self._names = sorted(set[str]().union(*(forest.features for forest in forests)))
        position = {name: index for index, name in enumerate(self._names)}
        renumbered = (np.array([*map(position.get, forest.features), LEAF])[forest.feature] for forest in forests)
        self._sizes = [len(forest.left) for forest in forests]
        self._bases = np.array([forest.base for forest in forests])
        self._values = np.concatenate([forest.value for forest in forests])
        starts = np.cumsum([0, *self._sizes[:-1]])
        self._roots = np.concatenate([forest.roots + start for forest, start in zip(forests, starts, strict=True)])
        self._left = np.concatenate([forest.left for forest in forests]) + starts.repeat(self._sizes)
        feature = np.concatenate(list(renumbered))
        test = np.concatenate([forest.test for forest in forests]) + feature * 512
        is_split = feature != LEAF
        self._tests, test[is_split] = np.unique(test[is_split], return_inverse=True)

        self._latest = WeakKeyDictionary[Rows, Array]()  # the same rows are scored under several sets of weights
        self._path = np.zeros(len(feature), np.intp)
        self._levels: list[tuple[Array, Array, Array]] = []  # the nodes, and each distinct split's path and test
        self._splits, nodes = 0, self._roots
        while (nodes := nodes[is_split[nodes]]).size:
            distinct, split = np.unique(self._path[nodes] * len(self._tests) + test[nodes], return_inverse=True)
            self._levels.append((nodes, *np.divmod(distinct, len(self._tests))))
            left = self._left[nodes]
            self._path[left] = 2 * (self._splits + split) + 1
            self._path[left + 1] = self._path[left] + 1
            self._splits += len(distinct)
            nodes = np.concatenate([left, left + 1])

    def members(self, rows: Rows) -> Array:
        """Nodes × bytes, with a bit for each row that reaches the node."""
        chunks = [_pack(np.zeros((len(self._path), 0), bool))]
        for chunk, taken in self._taken(rows):
            chunks.append(taken[self._path] & _pack(np.ones((1, chunk.stop - chunk.start), bool)))
        return np.hstack(chunks).view(np.uint8)

    def raw(self, rows: Rows, weights: Array) -> Array:
        """The forests' weighted sum. A row's score does not depend on which rows are scored with it."""
        constant, tables = self._tables(weights)
        scores = np.empty(len(rows))
        for chunk, eights in self._eights(rows):
            total = np.full(eights.shape[1], constant)
            for start in range(0, len(tables), len(_TABLE_STARTS)):
                some = eights[start : start + len(_TABLE_STARTS)]
                total += tables[start:].take(some + _TABLE_STARTS[: len(some)], mode="wrap").sum(axis=0)
            scores[chunk] = total.reshape(8, -1).T.ravel()[: chunk.stop - chunk.start]
        return scores

    def _eights(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """For each chunk of rows: a byte for each eight splits and row, with a bit for each split that goes left."""
        known = self._latest.get(rows)
        if known is not None:
            yield slice(0, len(rows)), known
            return
        for chunk, taken in self._taken(rows):
            goes_left = np.zeros((-(-self._splits // 8) * 8, taken.shape[1]), np.uint64)
            goes_left[: self._splits] = taken[1::2]
            eights = _byte_for_each_row(goes_left)
            if chunk == slice(0, len(rows)):
                self._latest = WeakKeyDictionary({rows: eights})
            yield chunk, eights

    def _tables(self, weights: Array) -> tuple[float, Array]:
        """The constant, and for each eight terms the sums of their 256 subsets."""
        # Each node takes the value of its rightmost leaf, so that going right never adds anything.
        value = weights.repeat(self._sizes) * self._values
        terms = np.zeros(-(-self._splits // 8) * 8)
        for nodes, _, _ in reversed(self._levels):
            left = self._left[nodes]
            value[nodes] = right = value[left + 1]
            terms += np.bincount(self._path[left] >> 1, value[left] - right, len(terms))
        tables = np.zeros((256, len(terms) // 8))
        for bit in range(8):
            tables[1 << bit : 2 << bit] = tables[: 1 << bit] + terms[bit::8]
        return (weights * self._bases).cumsum()[-1] + value[self._roots].sum(), tables.T.copy()

    def _taken(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """For each chunk of rows: paths × words, with a bit for each row."""
        paths = 2 * self._splits + 1
        step = min(_ROWS_AT_ONCE, max(_BITS_AT_ONCE // paths // 64, 1) * 64)
        for start in range(0, len(rows), step):
            chunk = slice(start, min(start + step, len(rows)))
            taken = np.empty((paths, -(-(chunk.stop - start) // 64)), np.uint64)
            taken[0], done = ~np.uint64(0), 1
            passed = self._passed(rows, chunk) if self._levels else taken
            for _, path, test in self._levels:
                arriving, children = taken[path], taken[done : done + 2 * len(path)]
                np.bitwise_and(arriving, passed[test], out=children[::2])
                np.bitwise_xor(arriving, children[::2], out=children[1::2])
                done += len(children)
            yield chunk, taken

    def _passed(self, rows: Rows, chunk: slice) -> Array:
        """Tests × words: whether each row would go left. Every test is a run of codes, and perhaps missing too."""
        variables = [rows.variables[name] for name in self._names]
        codes = np.array([rows.codes(name)[chunk] for name in self._names])
        missing = np.array([variable.missing_code for variable in variables], np.uint8)
        feature, cut, missing_left = self._tests // 512, self._tests % 512 // 2, self._tests % 2 == 1
        ordered = np.array([variable.type == "number" or variable.ordered for variable in variables])[feature]
        first = np.where(ordered, 0, cut).astype(np.uint8)[:, None]
        run = np.where(ordered, np.minimum(cut, missing[feature]), cut < missing[feature]).astype(np.uint8)[:, None]
        step = _CODES_AT_ONCE // codes.shape[1]
        blocks = [slice(start, start + step) for start in range(0, len(cut), step)]
        # Subtraction wraps around, so codes before the run fail too.
        passed = np.concatenate([_pack(codes[feature[block]] - first[block] < run[block]) for block in blocks])
        passed[missing_left] |= _pack(codes == missing[:, None])[feature[missing_left]]
        return passed


def _pack(flags: Array) -> Array:
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view(np.uint64)


def _byte_for_each_row(bits: Array) -> Array:
    """Transposes, in place, each 8 × 8 block of splits by rows. Rows come out as 0, 8, 16, …, 1, 9, 17, …"""
    groups, words = len(bits) // 8, bits.shape[1]
    for shift, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        pairs = bits.reshape(groups * 4 // shift, 2, shift * words)
        moved = pairs[:, 0] >> np.uint64(shift)
        moved ^= pairs[:, 1]
        moved &= np.uint64(mask)
        pairs[:, 1] ^= moved
        moved <<= np.uint64(shift)
        pairs[:, 0] ^= moved
    return bits.view(np.uint8).reshape(groups, 64 * words)
