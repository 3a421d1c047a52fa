"""One site's partial likelihood: Cox's own, and a form of it in which no patient has more than a bounded say."""

import heapq

import numpy as np

from wardgate_gate.arrays import Array, weighted_products


class RiskSets:
    """With Efron's (1977) ties: the l-th of d tied events sees the risk set less l/d of each of them."""

    def __init__(self, design: Array, enters: Array, leaves: Array, event: Array, risk: Array, weights: Array) -> None:
        self.design, self.event, self.weights, self.risk = design, np.flatnonzero(event), weights, risk * weights
        self.times, tied = np.unique(leaves[event], return_counts=True)
        # A patient is at risk at the times from `first` up to, but not including, `stop`.
        self.first = np.searchsorted(self.times, enters, "right")
        self.stop = np.searchsorted(self.times, leaves, "right")
        self.of_event, self.own = np.repeat(np.arange(len(tied)), tied), self.stop[event] - 1
        self.fraction = (np.arange(tied.sum()) - (np.cumsum(tied) - tied)[self.of_event]) / tied[self.of_event]
        self.mass = (np.bincount(self.own, weights[event], len(tied)) / tied)[self.of_event]
        at_risk = np.maximum(self._at_risk(self.risk), 1e-14 * self.risk.sum())  # late entry can leave only rounding
        self.hazard = self.mass / at_risk
        self.means = np.array([self._at_risk(self.risk * column) / at_risk for column in design.T]).T

    def _at_risk(self, values: Array) -> Array:
        size = len(self.times)
        sums, tied = _still_in(self.first, self.stop, values, size), np.bincount(self.own, values[self.event], size)
        return sums[self.of_event] - self.fraction * tied[self.of_event]

    def expected(self, factor: Array | float = 1) -> Array:
        """Each patient's expected number of events, where each event counts for its `factor`."""
        hazard, size = self.hazard * factor, len(self.times)
        cumulative = np.append(0, np.cumsum(np.bincount(self.of_event, hazard, size)))
        exposure = cumulative[self.stop] - cumulative[self.first]
        exposure[self.event] -= np.bincount(self.of_event, hazard * self.fraction, size)[self.own]
        return self.risk * exposure

    def sums(self, of_time: Array) -> tuple[Array, Array]:
        """The score and information, with a factor for each of `times`."""
        factor, design = of_time[self.of_event], self.design
        expected = self.expected(factor)
        residuals = -expected
        residuals[self.event] += self.weights[self.event] * of_time[self.own]
        information = weighted_products(design, expected) - weighted_products(self.means, self.mass * factor)
        return residuals @ design, information

    def squared_scores(self) -> Array:
        """Of each patient's score residual (Lin and Wei, 1989), for robust errors."""
        scores, tied = -self.design * self.expected()[:, None], np.bincount(self.of_event)
        for score, column, means in zip(scores.T, self.design.T, self.means.T, strict=True):
            score += self.expected(means)
            at_own_time = (np.bincount(self.of_event, means) / tied)[self.own]
            score[self.event] += self.weights[self.event] * (column[self.event] - at_own_time)
        return scores.T @ scores


def _still_in(first: Array, stop: Array, values: Array, size: int) -> Array:
    """For each of `size` times, the sum over those at risk."""
    leaving = np.bincount(stop, values, size + 1) - (np.bincount(first, values, size + 1) if first.any() else 0)
    return np.cumsum(leaving[::-1])[::-1][1:]


def capped_expected(enters: Array, leaves: Array, mass: Array, risk: Array, order: Array, cap: float) -> Array:
    """Each patient's expected events, where a patient leaves the risk sets once theirs reach `cap`.

    Each event's `mass` is shared among those at risk, in proportion to `risk`. One more patient at risk can only lower
    the others' shares, by at most `cap` in all, and one more event can only raise them, by at most its mass in all.
    Ties are taken in a secret `order`, of which Efron's method is about the average.
    """
    by_order, size = np.argsort(order), len(order)
    moment = 2 * np.unique(leaves, return_inverse=True)[1] + (mass == 0)  # at one time, events come first
    ranked = by_order[np.sort(moment[by_order] * size + np.arange(size)) % max(size, 1)]  # quicker than a stable sort
    is_event, stop = mass[ranked] > 0, np.empty(len(ranked), np.intp)
    stop[ranked] = np.cumsum(is_event)
    events = ranked[is_event]
    first = np.minimum(np.searchsorted(leaves[events], enters, "right"), stop)
    at_risk = np.maximum(_still_in(first, stop, risk, len(events)), risk[events])
    cumulative = np.append(0, np.cumsum(mass[events] / at_risk))
    if (risk * (cumulative[stop] - cumulative[first]) > cap).any():
        cumulative = _capped_hazard(first, stop, mass[events], at_risk, risk, cap)
    return np.minimum(risk * (cumulative[stop] - cumulative[first]), cap)


def _capped_hazard(first: Array, stop: Array, masses: Array, at_risk: Array, risk: Array, cap: float) -> Array:
    joining = np.lexsort((risk, -first))
    joining = joining[first[joining] < stop[joining]]
    starts, stops, risks = first[joining].tolist(), stop[joining].tolist(), risk[joining].tolist()
    waiting: list[tuple[float, float, int]] = []  # the cumulative hazard at which each reaches the cap
    cumulative, hazard, capped, ending = [0.0], 0.0, 0.0, [0.0] * (len(masses) + 1)
    for at, (mass, everyone) in enumerate(zip(masses.tolist(), at_risk.tolist(), strict=True)):
        while starts and starts[-1] == at:
            starts.pop()
            heapq.heappush(waiting, (hazard + cap / risks[-1], risks.pop(), stops.pop()))
        capped -= ending[at]
        while waiting and (everyone - capped) * (waiting[0][0] - hazard) < mass:
            reached, its_risk, its_stop = heapq.heappop(waiting)
            if its_stop > at:
                mass, hazard = mass - (everyone - capped) * (reached - hazard), reached
                capped += its_risk
                ending[its_stop] += its_risk
        hazard += mass / (everyone - capped) if waiting else 0
        cumulative.append(hazard)
    return np.array(cumulative)


def scatter(design: Array, weights: Array) -> Array:
    """About the rows' own mean. A row of weight 1 adds at most the product of two columns' spans."""
    return weighted_products(design - weights @ design / max(weights.sum(), 1e-100), weights)
