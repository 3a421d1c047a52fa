"""A gate that refuses everything would pass every attack. These studies must get through."""

import numpy as np
import pytest

from tests.support.cohorts import make_extract
from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import play
from wardgate.study.file import load_study
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study


@pytest.mark.parametrize("site_column", ["COUNTRY", "HOSPNUM"])
def test_every_site_with_thirty_training_patients_releases_its_table(shared, host, site_column):
    study = load_study(shared / "studies/stroke.toml")
    study = study.replace(analyses={"table1": study.analyses["table1"]})
    extracts = read_by_site(shared / "data/stroke.csv", study, site_column)
    rehearsal = play(study, {name: one for name, one in extracts.items() if len(one.position) >= 30}, host=host)
    large = [site for site, cohort in rehearsal.cohorts.items() if cohort.train.patients >= 30]
    assert len(large) > 25
    for site in large:
        (review,) = rehearsal.reviews[site]
        assert {item.verdict for item in review.items} == {"passes"}, site
        assert site in rehearsal.results.analyses["table1"].contributors


def count_numbers(value):
    if isinstance(value, dict | list):
        return sum(map(count_numbers, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float)


def test_what_a_site_sends_does_not_grow_with_its_patients(host):
    number, flag = {"type": "number", "range": [0, 1], "grid": 4}, {"type": "category", "levels": ["no", "yes"]}
    variables = {"a": number, "b": number, "c": flag, "y": flag, "time": number, "level": number}
    model = {"outcome": "y", "predictors": ["a", "b", "c"]}
    analyses = {
        "table": {"method": "describe"},
        "shift": {"method": "noniid"},
        "weights": {"method": "fedavg", "max_rounds": 1, **model},
        "trees": {"method": "stacking", **model},
        "course": {"method": "peal", "outcome": "level", "time": "time", "fixed": ["time", "c"]},
    }
    study = {"title": "Sizes", "patient": "id", "split": {"test": 0.3}, "variables": variables, "analyses": analyses}
    study = check_strictly(Study, study)
    rng = np.random.default_rng(0)

    def extract(patients):
        a, b, c, own = np.repeat(rng.random((4, patients)), 3, axis=1)
        time, noise = rng.random((2, 3 * patients))
        values = {"a": a, "b": b, "c": c > 0.5, "y": own < a, "time": time, "level": (own + time + noise) / 3}
        return make_extract(study.gate_variables(), values, np.arange(3 * patients) // 3)

    rehearsal = play(study, {"small": extract(3000), "large": extract(30000)}, host=host, compare=False)
    for name in analyses:
        assert rehearsal.results.analyses[name].contributors == ("large", "small")
        small, large = (
            sum(
                count_numbers(reply.model_dump(mode="json")["content"]["analyses"].get(name)) for reply in sent.values()
            )
            for sent in (rehearsal.released["small"], rehearsal.released["large"])
        )
        assert large <= 1.2 * small
