"""Recognising rows that the site has seen before, in a file with other columns.

A row's hash covers all of its values. So a file that gained a column, even an export date, would look like other
patients: they would be dealt into new parts, and no release would be compared with the earlier ones. Where the columns
that two extracts share show them to be the same rows, the later one takes over the earlier one's hashes.
"""

import zlib
from dataclasses import replace

import numpy as np
import safetensors.numpy

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.site.footprint import mix, tag_numbers
from wardgate_gate.variables import Number

Seen = dict[str, Array]  # each row's hash as read and as used, and a tag of its value in each column


def recognise(extract: Extract, earlier: list[bytes]) -> tuple[Extract, bytes]:
    """The extract with the earlier hashes, and what to remember of it."""
    new, used = _tags(extract), extract.row_hash.copy()
    is_new = np.ones(len(used), bool)
    files = sorted(map(safetensors.numpy.load, earlier), key=lambda old: -len(old.keys() & new.keys()))
    for old, by_value in (*((old, False) for old in files), *((old, True) for old in files)):
        open_here, open_there = np.flatnonzero(is_new), np.flatnonzero(~np.isin(old["used"], used[~is_new]))
        if not by_value:
            here, there = _equal(extract.row_hash[open_here], old["read"][open_there])
        else:
            shared = new.keys() & old.keys()
            here, there = _same_values([(new[name][open_here], old[name][open_there]) for name in sorted(shared)])
        used[open_here[here]], is_new[open_here[here]] = old["used"][open_there[there]], False
    used[is_new & np.isin(used, used[~is_new])] += np.uint64(1)  # another row has taken this one's hash
    return replace(extract, row_hash=used), safetensors.numpy.save(new | {"read": extract.row_hash, "used": used})


def _tags(extract: Extract) -> Seen:
    tags = {} if extract.patient_hash is None else {"patient": extract.patient_hash.astype(np.uint32)}
    for name, variable in extract.variables.items():
        if isinstance(variable, Number):
            tag = tag_numbers(extract.values[name]).astype(np.uint32)
        else:
            of_level = np.array([zlib.crc32(level.encode()) for level in (*variable.levels, "")], np.uint32)
            tag = of_level[extract.values[name]]
        tags[f"column/{extract.sources[name]}"] = tag
    return tags


def _equal(new: Array, old: Array) -> tuple[Array, Array]:
    return np.intersect1d(new, old, return_indices=True)[1:]


def _same_values(columns: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Given each shared column of two files, the positions of the rows that agree; none if chance could explain it."""
    nothing = np.zeros(0, np.intp)
    if not columns or not min(sizes := [len(side) for side in columns[0]]):
        return nothing, nothing
    # A column that the two studies coded differently tells nothing.
    alike = [(new, old) for new, old in columns if max(np.isin(new, old).mean(), np.isin(old, new).mean()) > 0.5]
    (mine, repeats), (theirs, its_repeats) = (_profiles([pair[side] for pair in alike], sizes[side]) for side in (0, 1))
    here, there = _equal(mine + repeats, theirs + its_repeats)
    tell_apart = max(np.mean(repeats > 0), np.mean(its_repeats > 0)) < 0.2
    return (here, there) if len(here) >= (0.5 * min(sizes) if tell_apart else 0.95 * max(sizes)) else (nothing, nothing)


def _profiles(columns: list[Array], size: int) -> tuple[Array, Array]:
    """For each row, a hash of these columns, and how many rows with the same one come before it."""
    profile, repeats = np.zeros((2, size), np.uint64)
    for column in columns:
        profile = mix(profile + column + np.uint64(1))
    order = np.argsort(profile, kind="stable")
    repeats[order] = np.arange(size) - np.searchsorted(profile[order], profile[order])
    return profile, repeats
