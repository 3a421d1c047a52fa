"""A task that is sent again gets the same draws. If its figures changed, the two could be solved for the truth."""

from importlib.resources import files

import pytest

from tests.agent.rounds.consortium import group, quick  # noqa: F401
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
