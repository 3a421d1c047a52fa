"""A task that is sent again gets the same draws. If its figures changed, the two could be solved for the truth."""

from importlib.resources import files

import numpy as np
import pytest

from tests.agent.rounds.consortium import SITES, TABLE, VARIABLES, group, patients, quick  # noqa: F401
from wardgate.demo import synthetic
from wardgate.reading.extract import read_extract


@pytest.mark.parametrize("names", [("Northfield", "Harbour"), ("Harbour", "Island", "Moor")])
def test_every_method_answers_the_same_task_with_the_same_figures(group, tmp_path, names):  # noqa: F811
    visits = synthetic.hospitals()
    group.invite((files("wardgate.demo") / "study.toml").read_text(encoding="utf-8"), names)
    group.deliver(*names)
    for name in names:
        (tmp_path / "extract.csv").write_bytes(synthetic.as_csv(visits[name]))
        group.site(name).confirm_roster(group.centre.roster_code)
        group.site(name).accept()
        group.site(name).attach(read_extract(tmp_path / "extract.csv", group.site(name).agreement.study))

    def answer():
        group.deliver(*names)
        outputs = {}
        for name in names:
            review = group.site(name).run()
            group.site(name).approve(review)
            group.site(name).release()
            group.send(name)
            assert review.repeat == 1
            outputs |= {(name, item.name): item.own or item.output for item in review.items if item.output}
        return outputs

    kinds = set()
    for _ in range(3):
        first = answer()
        group.centre.ask_again()
        again = answer()
        assert [key for key in first if first[key].to_bytes() != again[key].to_bytes()] == []
        kinds |= {type(getattr(output, "likelihood", None) or output).__name__ for output in first.values()}
        group.centre.advance(extra_exchange=True)
    assert {"TreesOutput", "WeightsOutput", "Likelihood" if len(names) == 2 else "OwnSums"} <= kinds


def test_a_restart_on_other_complete_cases(group):  # noqa: F811
    """An added analysis needs a variable that one patient lacks. With the same noise, the sums would differ by them.

    With fresh noise of the same size, many such amendments could be averaged.
    """
    model = '[analyses.{}]\nmethod = "regression"\nfamily = "logistic"\noutcome = "relapse"\npredictors = {}\n'.format
    study, names = VARIABLES + 'crp = { type = "number", range = [0, 100] }\n' + TABLE, SITES[:2]
    group.invite(study + model("main", ["age", "weight", "sex"]), names)
    group.deliver(*names)
    for name in names:
        rows = [row | {"crp": str(number % 50) if number else ""} for number, row in enumerate(patients(name))]
        group.site(name).accept()
        group.site(name).attach(group.extract(name, rows))

    def sums():
        group.deliver(*names)
        site = group.site(names[0])
        if site.status().stage == "amended":
            site.accept()
        review = site.run()
        site.approve(review)
        site.release()
        return next(item.output.figures.at_noisy_sizes for item in review.items if item.name == "main/sums")

    first = sums()
    group.amend(study + model("main", ["age", "weight", "sex"]) + model("more", ["crp"]), restart=["main"])
    second = sums()
    assert first.variances[0] == pytest.approx(4) and second.variances[0] == pytest.approx(8)  # of the patients' count
    first, second = first.select("model 1, "), second.select("model 1, ")
    # One patient moves each of these by at most its noise's SD.
    assert np.abs((first.values - second.values) / np.sqrt(first.variances)).max() > 1
