"""At the coordinator: add the members' masked parts, and open what the locks allow."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal
from wardgate_gate.protection.blocks import Figures
from wardgate_gate.totals import fixed_point
from wardgate_gate.totals.lock import PRIME, ROW
from wardgate_gate.totals.masking import Form, MaskedSums, OwnSums, with_checksums
from wardgate_gate.totals.members import Members

_MAX_NOISE_SDS = 10  # honest noise passes this less than once in 10⁹ counts


class DoesNotAddUp(Refusal):
    """`sites` are those whose parts are absent or differ in form. A wrong number cannot be traced to its site."""

    def __init__(self, sites: Collection[str] = ()) -> None:
        super().__init__("The members' masked sums do not add up.")
        self.sites = sorted(sites)


def open_total(members: Members, parts: Mapping[str, MaskedSums], home: OwnSums | None = None) -> Figures | None:
    """None where the network has too few patients for anything to open."""
    form = _common_form(members, parts, home)
    layout, locks, sums = form.layout, form.locks(members.k), len(form.has_exact)
    words, elements = _added(members, parts, sums + int(form.has_exact.sum()), locks.rows * ROW)
    all_opened, keys, is_zero = locks.open(elements.reshape(-1, ROW))
    if not all_opened[0]:  # the lock on the network's size
        return None
    opened = all_opened[1:]
    if home:  # where the members have nobody, a count at home is the whole group
        is_none = np.array([test == "none" for _, test in form.counts], bool)
        opened &= ~(is_zero[1:] & (home.for_none > 0) & (is_none | (home.counts < members.k)))

    removable, left_on_exact = [], np.zeros(sums)
    for position, noise in enumerate(form.locked_noise):
        if opened[list(noise.counts)].all():
            removable.append(position)
        else:
            left_on_exact += form.sums_under(noise) * (noise.share * layout.sensitivity) ** 2
    copies = fixed_point.decode(words - form.pads(keys) - form.noise_words(keys, removable)) * form.units
    noisy, exact = copies[:sums], np.zeros(sums)
    exact[form.has_exact] = copies[sums:]
    is_open = np.array([bool(counts) and all(opened[count] for count in counts) for counts in form.needs])
    is_exact, variances = layout.each_sum(is_open), layout.sensitivity**2 * members.repeat
    _check_counts(noisy, exact, variances, layout.whole, is_exact)
    if home:
        noisy += home.clipped
        exact[form.has_exact] += home.exact
    return Figures(
        k=members.k,
        names=layout.names,
        states=tuple("exact" if block else "noisy" for block in is_open),
        sizes=layout.sizes,
        values=np.where(is_exact, exact, noisy),
        variances=np.where(is_exact, left_on_exact, variances),
        closed=tuple(name for (name, _), count_opened in zip(form.counts, opened, strict=True) if not count_opened),
    )


def _common_form(members: Members, parts: Mapping[str, MaskedSums], home: OwnSums | None) -> Form:
    """The first member's, which must be the commonest, and everyone's."""
    hashes = {site: part.form_hash for site, part in parts.items() if part.members == members.hash}
    if home:
        hashes[members.home] = home.form.hash
    tally, first = Counter(hashes.values()), members.names[0]
    commonest = max(tally, key=tally.__getitem__, default="")
    odd = {site for site in (members.covered if home else members.names) if hashes.get(site) != commonest}
    form = None if first in odd else parts[first].form
    if not form or form.hash != commonest:
        raise DoesNotAddUp({first, *odd})
    if odd:
        raise DoesNotAddUp(odd)
    return form


def _added(members: Members, parts: Mapping[str, MaskedSums], words: int, elements: int) -> tuple[Array, Array]:
    sizes = (8 * (words + 1), 4 * (elements + 1))
    odd = [site for site in members.names if (len(parts[site].words), len(parts[site].elements)) != sizes]
    if odd:
        raise DoesNotAddUp(odd)
    word_sum, element_sum = np.zeros(words + 1, np.uint64), np.zeros(elements + 1, np.uint64)
    for site in members.names:
        word_sum += np.frombuffer(parts[site].words, "<u8")
        element_sum += np.frombuffer(parts[site].elements, "<u4")
    element_sum %= np.uint64(PRIME)
    expected_words, expected_elements = with_checksums(word_sum[:-1], element_sum[:-1])
    if (expected_words[-1], expected_elements[-1]) != (word_sum[-1], element_sum[-1]):
        raise DoesNotAddUp
    return word_sum[:-1], element_sum[:-1]


def _check_counts(noisy: Array, exact: Array, variances: Array, whole: Array, is_exact: Array) -> None:
    """A count is never negative, and its two copies differ only by the noise."""
    slack = _MAX_NOISE_SDS * np.sqrt(variances)
    disagree = is_exact & ((exact < 0) | (np.abs(exact - noisy) > slack))
    if (whole & (disagree | (noisy < -slack))).any():
        raise DoesNotAddUp
