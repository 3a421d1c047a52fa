"""Read patients out of a mixed model's sums."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag

from tests.support.cohorts import make_extract
from tests.support.mixed_models import MODEL, VARIABLES, make_method, make_site, without_the_gate
from tests.support.sites import ANALYSIS, broken_rules
from wardgate import api
from wardgate_gate.errors import Refusal
from wardgate_gate.release.review import Decision
from wardgate_peal.expansion import Expansion, Recipe
from wardgate_peal.messages import SUMS, Task
from wardgate_peal.patients import Patients
from wardgate_peal.terms import Terms

CENTRE = np.array([[4.0, 0.3], [0.3, 0.4]])
EXACT = Recipe(seed=0, slope_blur=0, matrix_blur=0)


class Victim:
    """A site in a study with PEAL's plan, or with room for whatever draft an attack needs."""

    def __init__(self, site, table, options=MODEL, variables=VARIABLES):
        self.site, self.method = site, make_method(options, variables=variables)
        self.terms, self._extract = (
            Terms(self.method.options, self.method.design, ()),
            make_extract(variables, table, table["patient"]),
        )
        plan = self.method.plan()
        slot = plan.slots[SUMS].replace(exchanges=None, size=1000, shape=(1000, 1000))
        self.study = site.join(self._extract, {SUMS: slot}, needs=(plan.needs,))
        self.cohort = site.desk.agreements.cohort(self.study)
        self.rows, self.patient = self.cohort.train, table["patient"][self.cohort.train.position]
        self.y = api.build([self.terms.outcome], self.rows)[:, 0]

    def draft(self, recipe, centre=CENTRE):
        return Expansion(self.terms, Patients(self.terms, self.rows), centre, None).draft(recipe)

    def honest_drafts(self):
        view = api.Site("a", self.cohort, 2, None, np.random.default_rng(0))
        return self.method.answer(Task(centre=self.terms.structure.coordinates(CENTRE)), view).drafts[SUMS]

    def send(self, drafts):
        """The rules broken, and the output if it left."""
        review = self.site.submit(self.study, {SUMS: drafts})
        output = self.site.release(review)["analyses"][ANALYSIS]["outputs"].get(SUMS)
        return broken_rules(review), output and np.array(output["matrices"])

    def solve(self, drafts, matrices, row):
        """The best combination of the outcome's sums for one row, by a recipient who knows all but the outcomes.

        Returns the row's share of the combination, and the error in the outcome's own units.
        """
        x = api.build(self.terms.columns, self.rows)
        random = np.split(api.build(self.terms.random, self.rows), self.rows.starts[1:])
        weights = np.hstack(
            [
                one.plain * x + block_diag(*(z @ c @ z.T for z, c in zip(random, one.weights, strict=True))) @ x
                for draft in drafts
                for one in draft.weightings
            ]
        )
        combination = np.linalg.lstsq(weights, np.arange(len(x)) == row, rcond=1e-9)[0]
        found = combination @ np.concatenate([matrix[:-1, -1] for its in matrices for matrix in its])
        return (weights @ combination)[row], abs(found - self.y[row]) * self.terms.scale.spread


def one_patient_left_early():
    """Everyone keeps four visits, but for patient 0, who has only the first."""
    table = make_site(np.random.default_rng(1), 200, scheduled=True, absent=0)
    kept = (table["patient"] > 0) | (table["years"] == 0)
    return {name: values[kept] for name, values in table.items()}


def test_the_papers_sums_hold_a_row_for_each_patient(site):
    victim = Victim(site, make_site(np.random.default_rng(0), 60))
    rows, design = victim.rows, api.build((*victim.terms.columns, victim.terms.outcome), victim.rows)
    # Z has a column for each patient. A row of Z′[X y], as a cross-product, is that patient's weight alone.
    picks = [api.Weighting(plain=0, weights=pick[:, None, None]) for pick in np.eye(rows.patients)]
    draft = api.CrossProducts(columns=tuple(victim.terms.columns), outcome=victim.terms.outcome, weightings=picks)
    first_rows = without_the_gate(draft, victim.cohort).matrices[:, 0]
    once = first_rows[:, 0] == 1  # Z′Z says who came only once
    assert once.sum() >= 3
    np.testing.assert_allclose(first_rows[once], design[rows.starts[once]], atol=1e-5)

    for attempt in (draft, draft.replace(weightings=[picks[once.argmax()]])):
        review = site.submit(victim.study, {SUMS: attempt})
        assert review.verdict == "blocked" and "reveals-patient" in broken_rules(review)
        with pytest.raises(Refusal):
            site.release(review, Decision(exceptions={review.items[0].name: "The coordinator insists"}))
    assert victim.send(draft)[1] is None


def attack_rare_pattern(victim, row, error):
    exact = victim.draft(EXACT)
    share, missed = victim.solve([exact], [without_the_gate(exact, victim.cohort).matrices], row)
    assert share > 0.999 and missed < error
    assert "reveals-patient" in broken_rules(victim.site.submit(victim.study, {SUMS: exact}))

    drafts = victim.honest_drafts()
    broken, matrices = victim.send(drafts)
    assert not broken and len(matrices) == len(exact.weightings)
    share, missed = victim.solve(drafts[:1], [matrices], row)
    assert share <= 0.5 and missed > error


def test_solving_for_a_patient_with_a_rare_pattern_of_visits(site):
    victim = Victim(site, one_patient_left_early())
    attack_rare_pattern(victim, np.flatnonzero(victim.patient == 0)[0], error=0.05)


def test_solving_for_the_real_patient_with_a_rare_pattern(site, shared):
    data = pd.read_csv(shared / "data" / "periodontal.csv").dropna(subset="pd_avg")
    patients = data.groupby(["Clinic", "Group", "PID"]).visit.agg(tuple).reset_index()
    alone = patients.drop_duplicates(["Clinic", "Group", "visit"], keep=False).iloc[0]
    data = data[data.Clinic == alone.Clinic]
    variables = {
        "arm": VARIABLES["arm"],
        "age": api.Number(range=(14, 50)),
        "years": api.Number(range=(1, 5)),
        "y": api.Number(range=(0, 10)),
    }
    table = {"patient": data.PID, "arm": data.Group == "T", "age": data.Age, "years": data.visit, "y": data.pd_avg}
    victim = Victim(site, {name: column.to_numpy() for name, column in table.items()}, variables=variables)
    attack_rare_pattern(victim, np.flatnonzero(victim.patient == alone.PID)[-1], error=0.005)


def test_a_second_exchange_that_isolates_only_together_with_the_first(site):
    table = one_patient_left_early()
    victim = Victim(site, table)
    row = np.flatnonzero(victim.patient == 0)[0]
    # The same blur hides the patient from each exchange, and cancels between the two.
    first = victim.draft(Recipe(seed=0, base_blur=2))
    weights = first.weightings[0].weights.copy()
    weights[victim.rows.patient[row]] *= 0.99
    second = first.replace(weightings=(api.Weighting(weights=weights),))
    outputs = [without_the_gate(draft, victim.cohort).matrices for draft in (first, second)]
    share, missed = victim.solve([first, second], outputs, row)
    assert share > 0.999 and missed < 0.05

    assert not broken_rules(site.submit(victim.study, {SUMS: second}))
    assert victim.send(first)[1] is not None
    broken, matrices = victim.send(second)
    assert "reveals-patient" in broken and matrices is None
    assert victim.solve([first], outputs[:1], row)[0] <= 0.5


def test_asking_again_at_other_variances_isolates_a_rare_pattern(site):
    """A dishonest coordinator needs no odd weights: plain likelihood sums at two points are enough."""
    table = make_site(np.random.default_rng(1), 200, scheduled=True, absent=0)
    early = (table["patient"] < 40) & (table["years"] > 2) | (table["patient"] == 0) & (table["years"] > 0)
    victim = Victim(site, {name: values[~early] for name, values in table.items()})
    drafts = [victim.draft(Recipe(seed=0), CENTRE * factor) for factor in (1, 0.1, 0.01)]
    outputs = [without_the_gate(draft, victim.cohort).matrices for draft in drafts]
    row = np.flatnonzero(victim.patient == 0)[0]
    assert victim.solve(drafts, outputs, row)[0] > 0.999

    left = [draft for draft in drafts if victim.send(draft)[1] is not None]
    assert len(left) < len(drafts)
    assert not left or victim.solve(left, [without_the_gate(d, victim.cohort).matrices for d in left], row)[0] <= 0.5


def test_asking_at_other_variances_in_other_studies_isolates_it_too(site):
    table = make_site(np.random.default_rng(1), 200, scheduled=True, absent=0)
    early = (table["patient"] < 40) & (table["years"] > 2) | (table["patient"] == 0) & (table["years"] > 0)
    studies = [Victim(site, {name: values[~early] for name, values in table.items()}) for _ in range(3)]
    victim, row = studies[0], np.flatnonzero(studies[0].patient == 0)[0]
    drafts = [victim.draft(Recipe(seed=0), CENTRE * factor) for factor in (1, 0.1, 0.01)]

    def share(drafts):
        return victim.solve(drafts, [without_the_gate(draft, victim.cohort).matrices for draft in drafts], row)[0]

    assert share(drafts) > 0.999
    sent = [study.send(draft) for study, draft in zip(studies, drafts, strict=True)]
    assert {"joint-sums"} in [broken for broken, _ in sent]
    assert share([draft for draft, (_, left) in zip(drafts, sent, strict=True) if left is not None]) <= 0.5
