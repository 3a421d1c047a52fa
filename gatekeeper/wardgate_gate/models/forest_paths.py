"""The evaluator of trees. It follows paths instead of rows: one bit says whether a row takes a path.

A forest is a constant plus one term for each split, which applies to the rows that go left there. Splits that
share a path, in any tree of any forest, become one term, and eight terms are summed by one table look-up.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows

if TYPE_CHECKING:
    from wardgate_gate.models.forest import Forest

LEAF = -1
_BITS_AT_ONCE = 2**27
_ROWS_AT_ONCE = 2**14
_TESTS_AT_ONCE = 64


class Paths:
    """Path 0 is taken by every row. Distinct split s sends its rows down the paths 2s + 1 (left) and 2s + 2."""

    def __init__(self, forests: Sequence["Forest"]) -> None:
        self._forests = forests
        self._names = sorted({name for forest in forests for name in forest.features})
        position = {name: index for index, name in enumerate(self._names)}
        starts = np.cumsum([0, *(len(forest.left) for forest in forests)])[:-1]
        self._roots = np.concatenate([f.roots + start for f, start in zip(forests, starts, strict=True)])
        self._left = np.concatenate([f.left + start for f, start in zip(forests, starts, strict=True)])
        feature = np.concatenate([np.array([*map(position.get, f.features), LEAF])[f.feature] for f in forests])
        test = np.concatenate([f.cut * 2 + (f.missing_left == 1) for f in forests]) + feature * 512
        is_split = feature != LEAF
        self._tests, test[is_split] = np.unique(test[is_split], return_inverse=True)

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

    def sizes(self, rows: Rows, *among: Array) -> Array:
        """How many rows reach each node, and then how many of those that each of `among` flags."""
        flags = [np.ones(len(rows), bool), *among]
        counts = np.zeros((len(flags), 2 * self._splits + 1), np.int64)
        for chunk, taken in self._taken(rows):
            for count, flagged in zip(counts, flags, strict=True):
                count += np.bitwise_count(taken & _pack(flagged[None, chunk])).sum(axis=1, dtype=np.int64)
        return counts[:, self._path]

    def raw(self, rows: Rows, weights: Sequence[float] | Array) -> Array:
        """The forests' weighted sum. A row's score does not depend on which rows are scored with it."""
        constant, tables = self._tables(weights)
        scores = np.empty(len(rows))
        for chunk, taken in self._taken(rows):
            goes_left = np.zeros((8 * len(tables), taken.shape[1]), np.uint64)
            goes_left[: self._splits] = taken[1::2]
            total = np.full(64 * taken.shape[1], constant)
            for table, index in zip(tables, _byte_for_each_row(goes_left), strict=True):
                total += table.take(index, mode="wrap")
            scores[chunk] = total.reshape(8, -1).T.ravel()[: chunk.stop - chunk.start]
        return scores

    def _tables(self, weights: Sequence[float] | Array) -> tuple[float, Array]:
        weighted = list(zip(weights, self._forests, strict=True))
        # Each node takes the value of its rightmost leaf, so that going right never adds anything.
        value = np.concatenate([weight * forest.value for weight, forest in weighted])
        terms = np.zeros(-(-self._splits // 8) * 8)
        for nodes, _, _ in reversed(self._levels):
            left = self._left[nodes]
            value[nodes] = value[left + 1]
            terms += np.bincount(self._path[left] // 2, value[left] - value[nodes], len(terms))
        halves = np.zeros((16, len(terms) // 4))
        for bit in range(4):
            halves[1 << bit : 2 << bit] = halves[: 1 << bit] + terms[bit::4]
        tables = (halves.T[1::2, :, None].copy() + halves.T[::2, None, :].copy()).reshape(-1, 256)
        return sum(weight * forest.base for weight, forest in weighted) + value[self._roots].sum(), tables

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
        ordered = np.array([v.type == "number" or v.ordered for v in variables])[feature]
        first = np.where(ordered, 0, cut).astype(np.uint8)[:, None]
        run = np.where(ordered, np.minimum(cut, missing[feature]), cut < missing[feature]).astype(np.uint8)[:, None]
        blocks = [slice(start, start + _TESTS_AT_ONCE) for start in range(0, len(cut), _TESTS_AT_ONCE)]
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
