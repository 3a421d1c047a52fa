"""At a member: from a statistic's blocks to its masked part of the total."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import compress, count, groupby
from typing import Self

import numpy as np
from pydantic import ConfigDict

from wardgate_gate.arrays import Array, Floats, Integers
from wardgate_gate.protection.blocks import COUNT_SD, Block, Condition, ConditionalNoise, Layout, Outline, Test
from wardgate_gate.protection.noise import Noise, standard_normal
from wardgate_gate.record import Record, digest
from wardgate_gate.secret import derive, stream
from wardgate_gate.totals import fixed_point
from wardgate_gate.totals.lock import PRIME, Lock, Locks, modulo
from wardgate_gate.totals.masks import masked
from wardgate_gate.totals.members import Members

_OVERFLOWS = Condition("sites whose exact sums are too large to add up", 0, "none")
_MAX_CACHED_BLOCKS, _MAX_CACHED_SUMS = 2000, 2**17


class LockedNoise(Record):
    """A `ConditionalNoise` on a run of blocks. It derives from its counts' keys, which thus take it off."""

    blocks: tuple[int, int]  # the first, and the one after the last
    share: float
    counts: tuple[int, ...]


class Form(Record):
    """What a total holds, without any number from a patient. Every member's must be the same."""

    layout: Layout
    counts: tuple[tuple[str, Test], ...]  # each has a lock. The lock on the network's size comes before them
    needs: tuple[tuple[int, ...], ...]  # for each block, the counts that open its exact copy. Empty is never exact
    locked_noise: tuple[LockedNoise, ...] = ()

    def model_post_init(self, _context: object, /) -> None:
        used = set[int]().union(*self.needs, *(noise.counts for noise in self.locked_noise))
        if len(self.needs) != len(self.layout.names) or not used <= set(range(len(self.counts))):
            raise ValueError("each block must name the counts that open it")

    @cached_property
    def hash(self) -> str:
        return digest(self.to_bytes())

    @cached_property
    def has_exact(self) -> Array:
        """For each sum."""
        return self.layout.each_sum(np.array([bool(counts) for counts in self.needs]))

    @cached_property
    def units(self) -> Array:
        """For the noisy copy, and then the exact one."""
        units = fixed_point.units(self.layout)
        return np.append(units, units[self.has_exact])

    @cached_property
    def _locks(self) -> dict[int, Locks]:
        return {}

    def locks(self, k: int) -> Locks:
        if k not in self._locks:
            self._locks[k] = Locks([Lock.for_test("twice k", k), *(Lock.for_test(test, k) for _, test in self.counts)])
        return self._locks[k]

    def pads(self, keys: Array) -> Array:
        """For the noisy copy, and then the exact one. A block's pad needs the network's key and each of its counts'."""
        pads = [stream(derive(_joined(keys, ()), "noisy"), len(self.has_exact))]
        for block, (counts, size) in enumerate(zip(self.needs, self.layout.sizes, strict=True)):
            if counts:
                key = derive(_joined(keys, counts), "exact", block)
                pads.append(stream(key, int(size)))
        return np.concatenate(pads)

    def sums_under(self, noise: LockedNoise) -> Array:
        """Flags the sums whose exact copies have this noise."""
        block = self.layout.each_sum(np.arange(len(self.needs)))
        return (noise.blocks[0] <= block) & (block < noise.blocks[1]) & self.has_exact & ~self.layout.whole

    def noise_words(self, keys: Array, positions: Iterable[int]) -> Array:
        """The sum of these entries of `locked_noise`, laid out like `pads`."""
        in_units = np.zeros(len(self.has_exact), np.int64)
        for position in positions:
            noise = self.locked_noise[position]
            key = derive(_joined(keys, noise.counts), "noise", position)
            chosen = self.sums_under(noise)
            draws = standard_normal(stream(key, 2 * int(chosen.sum())).reshape(-1, 2))
            in_units[chosen] += np.round(draws * noise.share / fixed_point.FRACTION).astype(np.int64)
        return np.append(np.zeros_like(in_units), in_units[self.has_exact]).view(np.uint64)


def _joined(keys: Array, counts: Iterable[int]) -> bytes:
    """The network's key, which comes first in `keys`, and then those of these counts."""
    return keys[[0, *(position + 1 for position in counts)]].astype("<u4").tobytes()


class OwnSums(Record):
    """One site's part of a total, unmasked. Its reviewer sees it, and only the coordinator's own site hands it over."""

    form: Form
    clipped: Floats
    exact: Floats  # of the blocks that have an exact copy
    counts: Integers
    for_none: Integers  # for each count, that of the group which must be empty for it to open at zero

    @property
    def has_exact(self) -> bool:
        return bool(len(self.exact))

    @classmethod
    def of(cls, blocks: Sequence[Block], also_if: Sequence[Condition], members: int, *, exact: bool) -> Self:
        """`also_if` must hold for any block to be exact. Without `exact` there is only the noisy copy."""
        outline, positions = Outline.of(blocks), defaultdict[Condition, int](count().__next__)
        position = positions.__getitem__  # conditions are numbered as they first come
        exact_sums, needs, also_if = [np.zeros(0)], list[tuple[int, ...]](), [*also_if, _OVERFLOWS]
        for block in blocks:
            if exact and block.exact is not None:
                exact_sums.append(block.exact)
                needs.append((*map(position, block.exact_if), *map(position, also_if)))
            else:
                needs.append(())
        noises = tuple(
            (start, stop, noise.share, tuple(map(position, noise.unless)))
            for noise, start, stop in _runs_of_noise(blocks)
            if any(needs[start:stop])
        )
        tests = tuple([(condition.name, condition.test) for condition in positions])
        is_small = len(blocks) <= _MAX_CACHED_BLOCKS and sum(outline.sizes) <= _MAX_CACHED_SUMS
        form = (_form if is_small else _form.__wrapped__)(outline, tests, tuple(needs), noises)

        copy = np.concatenate(exact_sums)
        counts = np.array([condition.patients for condition in positions], np.int64)
        for_none = np.array([condition.for_none for condition in positions], np.int64)
        # An exact copy is not clipped, so one patient could make it overflow. A refusal would then name their site.
        if not fixed_point.fits(copy / form.units[len(form.has_exact) :], members):
            copy[:], counts[positions[_OVERFLOWS]], for_none[positions[_OVERFLOWS]] = 0, 1, 1
        clipped = np.concatenate([block.sums for block in blocks])
        return cls(form=form, clipped=clipped, exact=copy, counts=counts, for_none=for_none)


@lru_cache(maxsize=64)
def _form(
    outline: Outline,
    counts: tuple[tuple[str, Test], ...],
    needs: tuple[tuple[int, ...], ...],
    noises: tuple[tuple[int, int, float, tuple[int, ...]], ...],
) -> Form:
    """It is public and alike at every member, so a rehearsal builds, checks and hashes it once."""
    if len(set(counts)) < len(counts):
        raise ValueError("two different counts have one name")
    return Form(
        layout=Layout.from_outline(outline),
        counts=counts,
        needs=tuple(tuple(sorted(set(positions))) for positions in needs),
        locked_noise=tuple(
            LockedNoise(blocks=(start, stop), share=share, counts=tuple(sorted(set(positions))))
            for start, stop, share, positions in noises
        ),
    )


def _runs_of_noise(blocks: Sequence[Block]) -> list[tuple[ConditionalNoise, int, int]]:
    """Each conditional noise, with the first of a run of blocks that have it, and the one after the last."""
    runs: list[tuple[ConditionalNoise, int, int]] = []
    latest, stop = dict[int, int](), 0  # each noise's latest run
    for noises, run in groupby(block.conditional_noise for block in blocks):
        start, stop = stop, stop + len(list(run))
        for noise in noises:
            at = latest.get(id(noise))
            if at is not None and runs[at][2] == start:
                runs[at] = noise, runs[at][1], stop
            else:
                latest[id(noise)] = len(runs)
                runs.append((noise, start, stop))
    return runs


class MaskedSums(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    members: str  # their hash
    form_hash: str
    form: Form | None  # the first member's serves for all
    has_exact: bool  # whether any block has an exact copy
    words: bytes  # 64 bits each: the noisy copy, the exact copy and a checksum
    elements: bytes  # 32 bits each: the locks' rows and a checksum


@dataclass(frozen=True)
class Member:
    """One site's keys for one task."""

    name: str
    members: Members
    group_secret: bytes
    pair_keys: Mapping[str, bytes]  # by neighbour
    task: str  # its reference
    patients: int  # in the site's whole cohort

    def mask(self, own: OwnSums, noise_labels: Sequence[str], noise: Noise, purpose: str) -> MaskedSums:
        """`purpose` holds the question that these sums answer, and tells them from its other statistics.

        The locks do not depend on the exchange. So the same question, asked again, gets the same locked noise.
        """
        form, members = own.form, self.members
        label = digest(f"{members.hash}\0{purpose}\0{form.hash}".encode())
        size = len(members.names)
        noisy = own.clipped + _share_of_noise(form.layout, noise_labels, noise, size)
        words = fixed_point.encode(np.concatenate([noisy, own.exact]) / form.units, size)

        is_first = self.name == members.names[0]
        shared = partial(stream, derive(self.group_secret, "locks", label))
        counts, for_none = (np.concatenate([[self.patients], of]) for of in (own.counts, own.for_none))
        rows, keys = form.locks(members.k).close(counts, for_none, shared, first=is_first)
        if keys is not None:
            words = words + form.pads(keys) + form.noise_words(keys, range(len(form.locked_noise)))
        words, elements = masked(
            *with_checksums(words, rows.ravel()), self.name, self.pair_keys, f"{self.task} {label}"
        )
        return MaskedSums(
            members=members.hash,
            form_hash=form.hash,
            form=form if is_first else None,
            has_exact=own.has_exact,
            words=words.astype("<u8", copy=False).tobytes(),
            elements=elements.astype("<u4").tobytes(),
        )


def _share_of_noise(layout: Layout, labels: Sequence[str], noise: Noise, members: int) -> Array:
    """The members' shares add up to the noise that one site's figure would have."""
    whole, is_count = layout.whole, layout.is_count.astype(bool)
    shares = layout.sensitivity * (noise.scale / math.sqrt(members))
    if of_counts := list(compress(labels, is_count)):
        if (layout.sensitivity[whole] != COUNT_SD).any():
            raise ValueError("a count's noise has a fixed size")
        shares[whole] = noise.skellams(of_counts, layout.sizes[is_count], COUNT_SD**2 * noise.repeat / members)
    if of_others := list(compress(labels, ~is_count)):
        shares[~whole] *= noise.normals(of_others, layout.sizes[~is_count])
    return shares


def with_checksums(words: Array, elements: Array) -> tuple[Array, Array]:
    """Each gains a public linear function of itself. A mask that fails to cancel, or a changed number, breaks it."""
    of_words, of_elements = _checksum_weights(len(words), len(elements))
    checksum = modulo(elements * of_elements, PRIME).sum(keepdims=True) % PRIME
    return np.concatenate([words, [words @ of_words]]), np.concatenate([elements, checksum])


@lru_cache(maxsize=32)
def _checksum_weights(words: int, elements: int) -> tuple[Array, Array]:
    weights = stream(derive(b"wardgate", "checksum"), max(words, elements))
    return weights[:words] | 1, weights[:elements] % PRIME
