"""Large rosters and tiny sites."""

from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, Consortium
from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import play
from wardgate.study.file import load_study
from wardgate_gate.trust.store import Store


def test_every_country_of_the_stroke_trial_is_on_one_roster(shared, host):
    """With the cohort table alone, to be quick. `wardgate rehearse` runs every analysis."""
    study = load_study(shared / "studies/stroke.toml")
    study = study.replace(analyses={"table1": study.analyses["table1"]})
    extracts = read_by_site(shared / "data/stroke.csv", study, "COUNTRY")
    rehearsal = play(study, extracts, host=host, compare=False)
    table = rehearsal.results.analyses["table1"]
    sizes = {name: cohort.train.patients for name, cohort in rehearsal.cohorts.items()}
    assert min(len(extract.position) for extract in extracts.values()) == 2
    assert (set(table.contributors), table.left_out, table.exchanges) == (sizes.keys(), {}, 2)
    assert rehearsal.local.keys() == extracts.keys()


def test_pinning_a_card_and_importing_a_reply_cost_the_same_on_any_roster(tmp_path, host, quick, monkeypatch):
    def traffic(size):
        with Consortium(tmp_path / str(size), host) as group:
            names = [f"Site {number:02}" for number in range(size)]
            group.invite(ONE_EXCHANGE, names)
            group.join(names[5])  # not one of the few that deal a secret to all the others
            reply, moved = group.release(names[5]), []
            with monkeypatch.context() as patch:
                for method in ("get", "put", "keys"):
                    original = getattr(Store, method)

                    def counted(*arguments, original=original):
                        result = original(*arguments)
                        moved.append(len(result or ()) + sum(len(one) for one in arguments[3:]))
                        return result

                    patch.setattr(Store, method, counted)
                group[CENTRE].receive(reply.data)
                group.add("Latecomer")
            return len(moved), sum(moved)

    (few_calls, few_bytes), (many_calls, many_bytes) = traffic(7), traffic(30)
    assert many_calls == few_calls and many_bytes < few_bytes + 500
