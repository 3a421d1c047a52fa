"""Each variable's cells add up to the site's size, and each table by group to the groups'. Averaging must not tell."""

import numpy as np
import pytest

from tests.attacks.guessing import MAX_EXACT
from tests.support.cohorts import examine, make_cohort
from wardgate import api
from wardgate_gate.protection import by_site

SIZE, DEATHS, VARIABLES, DRAWS = 400, 70, 24, 16
YES_NO, FLAG = api.Category(levels=("no", "yes")), api.Number(range=(0, 1), grid=(0, 0.5, 1))
NAMES = [f"v{at}" for at in range(VARIABLES)]


def in_model(name):
    outcome = api.Value(variable=name)
    return api.CrossProducts(columns=(api.One(),), outcome=outcome)


# Each is the variables' type, the draft for one of them, the figures that add up to the count, and that count.
WORDINGS = {
    "levels": (YES_NO, lambda name: api.Counts(variables=(name,)), slice(2), SIZE),
    "bars": (FLAG, lambda name: api.Counts(variables=(name,)), slice(2), SIZE),
    "recorded values": (FLAG, lambda name: api.Moments(variable=name), slice(1), SIZE),
    "squares": (FLAG, lambda name: api.Moments(variable=name), slice(3, 4), SIZE),
    "patients of a model": (FLAG, in_model, slice(1), SIZE),
    "levels by group": (YES_NO, lambda name: api.Counts(variables=("death", name)), slice(3, 5), DEATHS),
    "levels of the group": (YES_NO, lambda name: api.Counts(variables=(name, "death")), slice(1, 5, 3), DEATHS),
    "bars by group": (FLAG, lambda name: api.Counts(variables=("death", name)), slice(3, 5), DEATHS),
    "recorded values by group": (FLAG, lambda name: api.Moments(variable=name, by="death"), slice(2, 3), DEATHS),
}


@pytest.mark.parametrize("wording", WORDINGS)
def test_a_count_from_the_margins_of_many_tables(wording, monkeypatch):
    variable, draft_of, at, truth = WORDINGS[wording]
    values = dict(zip(NAMES, np.random.default_rng(0).integers(2, size=(VARIABLES, SIZE)), strict=True))
    cohort = make_cohort(
        dict.fromkeys(NAMES, variable) | {"death": YES_NO}, values | {"death": np.arange(SIZE) < DEATHS}
    )

    def errors():
        for seed in range(DRAWS):
            release = {"seed": seed, "samples": {}}
            figures = [examine(draft_of(name), cohort, **release)[0].figures.values[at].sum() for name in NAMES]
            yield np.mean(figures) - truth

    found = np.array(list(errors()))
    assert np.mean(found.round() == 0) <= MAX_EXACT and found.std() > 1.2
    monkeypatch.setattr(by_site, "_size_factors", lambda blocks, *_: (np.ones(len(blocks)), np.zeros(len(blocks))))
    assert np.std(list(errors())) < 0.8
