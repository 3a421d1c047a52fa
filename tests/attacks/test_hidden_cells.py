"""Recover a hidden cell from totals, means or another analysis, by solving an integer program."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from tests.support.cohorts import examine, make_cohort, make_extract
from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.policy import Demands
from wardgate_gate.variables import Category, Number


class Solver:
    """All that a recipient knows about the joint table of some variables, each with a few possible values."""

    def __init__(self, variables, possible):
        self.variables, self.names = variables, list(variables)
        self.cells = np.array(list(product(*possible.values())), float)
        self._rows, self._low, self._high = [], [], []

    def column(self, name):
        return self.cells[:, self.names.index(name)]

    def knows(self, weights, value, within=0.0):
        self._rows.append(np.asarray(weights, float))
        self._low.append(value - within - 1e-7)
        self._high.append(value + within + 1e-7)

    def read(self, output, eligible=1):
        if output["kind"] == "counts":
            codes = [self.variables[name].encode(self.column(name)) for name in output["variables"]]
            for place, count in np.ndenumerate(output["counts"]):
                inside = [np.isin(c, axis[at]) for c, axis, at in zip(codes, output["groups"], place, strict=True)]
                self.knows(np.all(inside, axis=0) * eligible, count)
            return
        values, n, mean, sd = self.column(output["variable"]), output["n"], output["mean"], output["sd"]
        mean_slack, sd_slack = map(last_step, (mean, sd))
        self.knows(np.ones(len(values)) * eligible, n)
        self.knows(values * eligible, n * mean, n * mean_slack)
        slack = (n - 1) * (2 * sd * sd_slack + sd_slack**2) + n * mean_slack**2
        self.knows((values - mean) ** 2 * eligible, (n - 1) * sd**2, slack)

    def pins(self, cell, truth):
        """Whether no table that fits has another count in this cell."""
        known = LinearConstraint(np.array(self._rows), self._low, self._high)
        return not any(
            milp(cell * 0.0, constraints=[known, other], integrality=1, bounds=Bounds(0, 10**5)).success
            for other in (LinearConstraint(cell, truth + 1, np.inf), LinearConstraint(cell, -np.inf, truth - 1))
        )

    def pinned_thin_cells(self, values, k):
        """Among all one-way, two-way and joint cells."""
        truth = (self.cells[:, None] == np.column_stack([values[name] for name in self.names])).all(axis=2).sum(axis=1)
        assert LinearConstraint(np.array(self._rows), self._low, self._high).residual(truth)[0].min() >= 0
        margins = [axes for size in (1, 2, 3) for axes in combinations(range(len(self.names)), size)]
        return [
            (axes, tuple(levels), int(cell @ truth))
            for axes in margins
            for levels in np.unique(self.cells[:, axes], axis=0)
            if 0 < (cell := (self.cells[:, axes] == levels).all(axis=1).astype(float)) @ truth < k
            and self.pins(cell, cell @ truth)
        ]


def last_step(figure):
    """The coarsest rounding that could have given this figure: all that a recipient can be sure of."""
    steps = (factor * 10.0**power for power in range(0, -13, -1) for factor in (5, 2, 1))
    return next(step for step in steps if abs(figure / step - round(figure / step)) < 1e-6)


def test_a_suppressed_cell_follows_from_the_total(site):
    variables, values = {"stage": Category(levels=("1", "2", "3"))}, {"stage": np.repeat([0, 1, 2], [40, 30, 4])}
    ungated = Solver(variables, {"stage": range(3)})
    for weights, count in (([1, 0, 0], 40), ([0, 1, 0], 30), ([1, 1, 1], 74)):
        ungated.knows(weights, count)
    assert ungated.pinned_thin_cells(values, 11) == [((0,), (2,), 4)]

    gated = Solver(variables, {"stage": range(3)})
    gated.read(site.answer(make_extract(variables, values), {"t": Counts(variables=("stage",))})[0]["t"])
    assert gated.pinned_thin_cells(values, 11) == []


@pytest.mark.parametrize("counts", [(120, 61, 30, 4), (3000, 1700, 300, 7), (20, 12, 5, 8), (2, 50, 70, 90)])
def test_a_merged_cell_follows_from_an_exact_mean(site, counts):
    variables, values = {"score": Number(range=(0, 3))}, {"score": np.repeat(np.arange(4.0), counts)}
    drafts = {"t": Counts(variables=("score",)), "m": Moments(variable="score")}
    outputs, _ = site.answer(make_extract(variables, values), drafts)
    ungated, gated = (Solver(variables, {"score": range(4)}) for _ in range(2))
    ungated.read(outputs["t"])
    ungated.knows(np.arange(4), values["score"].sum())
    assert ungated.pinned_thin_cells(values, 11)

    gated.read(outputs["t"])
    gated.read(outputs.get("m", outputs["t"]))
    assert gated.pinned_thin_cells(values, 11) == []


@pytest.mark.parametrize("repeated", [False, True], ids=["three studies", "first visits"])
def test_a_thin_cell_follows_from_three_thick_tables(site, repeated):
    table = np.array([[[0, 0], [20, 20]], [[20, 20], [3, 20]]])
    variables = dict.fromkeys("abc", Category(levels=("no", "yes")))
    values = dict(zip("abc", np.unravel_index(np.repeat(np.arange(8), table.ravel()), table.shape), strict=True))
    ungated, gated = (Solver(variables, dict.fromkeys("abc", range(2))) for _ in range(2))
    drafts = {"".join(pair): Counts(variables=pair) for pair in combinations("abc", 2)}
    for draft in drafts.values():
        ungated.read(examine(draft, make_cohort(variables, values))[0].model_dump())
    assert ungated.pinned_thin_cells(values, 11) == [((0, 1, 2), (1, 1, 0), 3)]

    if repeated:  # second visits fill every cell
        who, later = np.arange(table.sum()), np.unravel_index(np.arange(table.sum()) % 8, table.shape)
        visits = {name: np.r_[values[name], more] for name, more in zip("abc", later, strict=True)}
        replies = [site.answer(make_extract(variables, visits, np.r_[who, who]), drafts)]
    else:
        replies = [site.answer(make_extract(variables, values), {name: one}) for name, one in drafts.items()]
    for output in (output for outputs, _ in replies for output in outputs.values()):
        gated.read(output)
    assert replies[-1][1] == {"bc": "implied-cell" if repeated else "near-cell"}
    assert gated.pinned_thin_cells(values, 11) == []


def random_cohort(rng):
    """Skewed, dependent variables, some with missing values: full of thin and empty cells."""
    variables = {
        "a": Category(levels=tuple("pqrs"[: rng.integers(2, 5)]), ordered=bool(rng.integers(2))),
        "b": Category(levels=("no", "yes")),
        "score": Number(range=(0, 3), grid=(1, 2, 3) if rng.integers(2) else (2,)),
    }
    possible = {"a": range(variables["a"].missing_code + 1), "b": range(2), "score": range(4)}
    cells = np.array(list(product(*possible.values())))
    margins = [rng.dirichlet(np.full(len(levels), 1.0)) for levels in possible.values()]
    chances = np.prod([m[cells[:, axis]] for axis, m in enumerate(margins)], axis=0) * rng.gamma(0.6, size=len(cells))
    rows = cells[rng.choice(len(cells), int(rng.choice([30, 100, 400, 2000])), p=chances / chances.sum())]
    return variables, possible, dict(zip(variables, rows.T, strict=True))


@pytest.mark.parametrize("seed", [*range(40), 118, 179, 218, 271, 400, 468])
def test_no_thin_cell_is_pinned_by_all_that_several_studies_release(site, seed):
    rng = np.random.default_rng(seed)
    variables, possible, values = random_cohort(rng)
    k = int(rng.choice([5, 11, 11, 20]))
    solver = Solver(variables, possible)
    site.desk.agreements.set_policy(site.desk.agreements.policy.replace(k=k))
    drafts = [Counts(variables=names) for size in (1, 2) for names in combinations(variables, size)]
    drafts.append(Moments(variable="score"))
    criteria = [(), (Criterion(variable="score", at_least=1),), (Criterion(variable="b", one_of=("yes",)),)]
    criteria.append((Criterion(variable="a", one_of=("p", "q")),))
    eligible = [1, solver.column("score") >= 1, solver.column("b") == 1, solver.column("a") < 2]
    released = 0
    for choice in (0, *rng.permutation(4)[:2]):
        chosen = {f"s{n}": drafts[n] for n in rng.permutation(len(drafts))[: rng.integers(4, 8)]}
        demands = Demands(k=k + int(rng.choice([0, 0, 4])))
        outputs, _ = site.answer(make_extract(variables, values), chosen, eligibility=criteria[choice], demands=demands)
        for output in outputs.values():
            solver.read(output, eligible[choice])
            released += 1
    assert released and solver.pinned_thin_cells(values, k) == []
