"""One question, put to every kind of statistic: how do these columns go with a patient's death and HIV status?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from tests.support.cohorts import SECRET, make_extract, roomy_slot
from tests.support.forests import forest_of
from wardgate_gate.cohort.criteria import Criteria, Criterion, Split
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.models.columns import Level, One, Value, build
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.statistics.base import Statistic
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cox import Cox, Hazards
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.evaluation import Scores
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.forest import Trees
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.gradients import Gradients, means, targets
from wardgate_gate.statistics.mixed import Clipping, MixedSums, RandomEffects
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.network import Weights
from wardgate_gate.statistics.open_sums import OpenSums
from wardgate_gate.statistics.regression import Regression
from wardgate_gate.statistics.score_sums import ScoreSums
from wardgate_gate.statistics.survival import FollowUp, LifeTable
from wardgate_gate.statistics.variances import Variances
from wardgate_gate.variables import Category, Number

SIZE, TARGET_AGE = 120, 47.3112
YES, SHARE = Category(levels=("no", "yes")), Number(range=(0, 1), center=0, scale=1, grid=2)
VARIABLES = {
    "age": Number(range=(0, 100), grid=2),
    "again": Number(range=(0, 100), grid=2),  # age, with the target's as a missing code
    "months": Number(range=(0, 60)),
    "band": Category(levels=("under", "them", "over")),
    **dict.fromkeys(("load", "spike", "extreme"), SHARE),
    **dict.fromkeys(("death", "hiv", "them", "rare", "scanned", "infarct"), YES),
}


def yes(variable):
    return Level(variable=variable, level="yes")


@dataclass(frozen=True)
class Site:
    """Synthetic patients. The target is the first one of site 0, and their secret sets `death`, `hiv` and `load`."""

    number: int = 0
    secret: int = 0
    others: int = 0  # from 1, a third of the other patients have other secrets
    rows: range = range(SIZE)
    visits: int = 1  # the target's
    has_identifier: bool = True
    rare: int = 0  # so many of the six patients in `rare` died, with the highest load

    def extract(self):
        rng, row = np.random.default_rng(self.number), np.arange(SIZE)
        is_target = (row == 0) & (self.number == 0)
        age = np.where(is_target, TARGET_AGE, rng.integers(20, 80, SIZE))
        rare = (row > 0) & (row <= 6) & (self.number == 0)
        changed = (row % 3 == self.others) & (self.others > 0)
        death, hiv = (np.where(is_target, self.secret, (rng.random(SIZE) < 0.5) | changed) for _ in range(2))
        load = rng.integers(60, size=SIZE) / 100 + 0.4 * changed
        values = {
            "age": age,
            "again": np.where(is_target, np.nan, age),
            "months": np.where(is_target, 30, rng.integers(1, 60, SIZE)),
            "band": np.sign(age - TARGET_AGE) + 1,
            "load": np.where(is_target, (1 + self.secret) / 2, np.where(rare, row <= self.rare, load)),
            "spike": is_target,
            "extreme": np.where(is_target, 1, rng.integers(50, size=SIZE) / 100),
            "death": np.where(rare, row <= self.rare, death),
            "hiv": hiv,
            "them": is_target,
            "rare": rare,
            "scanned": (row % 2 == 1) | is_target,
            "infarct": row % 2 == 1,
        }
        kept = np.append(np.zeros(self.visits - 1, int), self.rows)
        patient = kept if self.visits > 1 and self.has_identifier else None
        return make_extract(VARIABLES, {name: its[kept] for name, its in values.items()}, patient)


@cache
def cohort_of(site, criteria, k=11):
    return prepare(site.extract(), criteria, k, SECRET)


@dataclass(frozen=True)
class Question:
    """`columns` point at some patients. A kind that takes no columns uses the first one's variable."""

    columns: tuple = (Value(variable="age"),)
    weight: float = 0.5  # each one's coefficient, in a model
    intercept: float = 0
    is_poisson: bool = False
    only: tuple = ()

    @property
    def variable(self):
        return self.columns[0].variable

    @property
    def is_number(self):
        return VARIABLES[self.variable].type == "number"

    @property
    def design(self):
        return (One(), *self.columns, yes("hiv"))

    @property
    def coefficients(self):
        return (self.intercept, *[self.weight] * len(self.columns), 0.5)

    @property
    def network(self):
        layer = Layer(weights=[self.coefficients[1:]], bias=[self.intercept])
        return Network(inputs=self.design[1:], layers=(layer,))

    @property
    def outcome(self):
        return {"outcome": "load", "link": "log"} if self.is_poisson else {"outcome": "death", "link": "logit"}


def _moments(question, *_):
    variable, by = (question.variable, "death") if question.is_number else ("load", question.variable)
    return Moments(variable=variable, by=by, unit="rows")


def _regression(question, *_):
    family = "poisson" if question.is_poisson else "logistic"
    model = Glm(family=family, outcome="death", columns=question.design, coefficients=question.coefficients)
    return Regression(models=(model,), only=question.only)


def _cox(question, *_):
    model = Hazards(columns=question.design, coefficients=question.coefficients)
    return Cox(follow_up=FollowUp(time="months", event="death", only=question.only), models=(model,))


def _life_table(question, *_):
    """A number is the time, with a cut at the middle of its range. A category gives the groups."""
    variable, time = VARIABLES[question.variable], question.variable if question.is_number else "months"
    follow_up = FollowUp(time=time, event="death", only=question.only)
    if question.is_number:
        return LifeTable(follow_up=follow_up, cuts=((variable.range[1] / 2,),), exact=True)
    return LifeTable(follow_up=follow_up, by=question.variable, cuts=((20,),) * len(variable.levels), exact=True)


def _mixed_sums(question, _, route):
    """By site they have full noise. test_mixed_models.py attacks the form that has less."""
    effects = RandomEffects(columns=(One(),), covariance=[[0.5]], patterns=[[[1]]])
    return MixedSums(
        columns=question.design,
        outcome=Value(variable="load"),
        patient=effects,
        site=effects.replace(covariance=[[0]]) if route == "total" else None,
        coefficients=question.coefficients,
        residual_variance=0.1,
        clipping=Clipping(columns=np.ones(len(question.design)), residual=2, site_traces=[8], max_rows=16),
    )


def _open_sums(question, cohort, _):
    rows = cohort.train.first
    return OpenSums(values=build((One(), *question.columns), rows) * rows.values["death"][:, None])


def _weights(question, cohort, _):
    """After ten steps of gradient descent."""
    rows, start = cohort.train.first, question.network
    design, target, flat = build((*start.inputs, One()), rows), targets(rows, **question.outcome), start.flat
    for _ in range(10):
        flat = flat - design.T @ (means(design @ flat[:, None], question.outcome["link"]) - target)[:, 0] / len(rows)
    return Weights(start=start, trained=start.with_flat(flat), **question.outcome)


def _trees(question, *_):
    """One on infarcts, and one for each column that has a coefficient. A number is cut at the middle of its range."""
    columns = (yes("infarct"), *(question.columns if question.weight else ()))
    cuts = (VARIABLES[one.variable].levels.index(one.level) if one.kind == "level" else 1 for one in columns)
    trees = ((one.variable, cut, 0.0, 0.0) for one, cut in zip(columns, cuts, strict=True))
    return Trees(outcome="death", level=1, forest=forest_of(*trees), l2=0)


def _variances(question, cohort, _):
    """Of the viral load, among those who have the question's variable."""
    variance = cohort.train.having(question.variable).first.values["load"].var()
    return Variances(outcome="load", values=[variance], within_patients=False)


def _leaving_out(question):
    """Those who lived, and then those whom the question points at, so that the second step counts their deaths."""
    name = question.variable
    if question.is_number:
        rest = Criterion(variable=name, below=0.9 * VARIABLES[name].range[1])
    else:
        rest = Criterion(variable=name, one_of=("under", "over") if name == "band" else ("no",))
    return Criteria(eligibility=(Criterion(variable="death", one_of=("yes",)), rest))


@dataclass(frozen=True)
class Asked:
    """How a kind takes a question."""

    draft: Callable  # from the question, a site's cohort and the route
    room: Callable = lambda draft: {}  # what its slot must state
    criteria: Callable = lambda question: Criteria()

    def slot(self, draft, route="site"):
        return roomy_slot(draft, total=route == "total", **self.room(draft))


ASKED = {
    Counts: Asked(lambda question, *_: Counts(variables=(question.variable, "death"), unit="rows")),
    Cox: Asked(_cox),
    CrossProducts: Asked(lambda question, *_: CrossProducts(columns=question.design, outcome=Value(variable="load"))),
    Flow: Asked(lambda *_: Flow(), criteria=_leaving_out),
    Gradients: Asked(
        lambda question, *_: Gradients(network=question.network, norm=1, **question.outcome),
        room=lambda draft: {"shape": draft.network.shape},
    ),
    MixedSums: Asked(_mixed_sums),
    LifeTable: Asked(_life_table, room=lambda draft: {"shape": (len(draft.cuts),)}),
    Moments: Asked(_moments),
    OpenSums: Asked(_open_sums, room=lambda draft: {"bounds": ((-1, 1),) * draft.values.shape[1]}),
    Regression: Asked(_regression),
    Scores: Asked(
        lambda question, *_: Scores(
            part="test",
            outcome=question.outcome["outcome"],
            predictors=(Predictor(models=(question.network,), **question.outcome),),
            detail="brief",
        ),
        criteria=lambda _: Criteria(split=Split(test=Criterion(variable="age", at_least=0))),
    ),
    Variances: Asked(_variances),
    Weights: Asked(_weights, room=lambda draft: {"shape": draft.start.shape}),
    ScoreSums: Asked(
        lambda question, *_: ScoreSums(
            outcome="death", level=1, models=(question.network,), bounds=(-4, 4), current=(0, 1)
        )
    ),
    Trees: Asked(_trees),
}


def routes_of(kind):
    return ("site", "total") if issubclass(kind, Statistic) else ("site",)
