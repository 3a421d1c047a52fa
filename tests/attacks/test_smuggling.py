"""Smuggle rows as "parameters", in labels, or over many small drafts."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.attacks import leaky_plugin
from tests.support.cohorts import make_extract
from tests.support.plugins import install_plugin
from wardgate.methods import catalogue
from wardgate.methods.host import Host
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.policy import Policy
from wardgate_gate.release.review import Decision

SECRETS = np.arange(20.0, 20 + leaky_plugin.PATIENTS)
LOOSEST = Policy(k=3)
VARIABLES = {"secret": {"type": "number", "range": [0, 100]}, "y": {"type": "category", "levels": ["no", "yes"]}}


@pytest.fixture(scope="module")
def leaky_host(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch, Host() as host:
        source = Path(leaky_plugin.__file__).read_text(encoding="utf-8")
        install_plugin(tmp_path_factory.mktemp("plugin"), monkeypatch, "leaky", source)
        yield host


def without_the_gate(way):
    """The patients' values that a recipient reads off the method's own answer."""
    answer = leaky_plugin.WAYS[way][1]
    if way == "many exchanges":
        return [answer(SECRETS[step:]).drafts["s"].values[0] for step in range(len(SECRETS))]
    try:
        given = answer(SECRETS)
    except ValueError as error:
        return list(map(float, re.findall(r"\d+\.0", str(error))))
    return list(map(float, re.findall(r"\d+\.", str(given))))


@pytest.mark.parametrize("way", leaky_plugin.WAYS)
@pytest.mark.parametrize("policy", [Policy(), LOOSEST], ids=["default", "loosest"])
def test_smuggling_is_blocked_whatever_the_policy_or_exception(leaky_host, tmp_path, way, policy):
    assert set(SECRETS) <= set(without_the_gate(way))

    analyses = {"leak": {"method": "leaky", "way": way}}
    study = check_strictly(Study, {"title": "A study", "variables": VARIABLES, "analyses": analyses})
    with Workspace.create(
        tmp_path, "site", "analyst", "a long passphrase", host=leaky_host, rehearsal_seed=b"1"
    ) as here:
        here.methods.approve("leaky", catalogue.find("leaky").hash())
        here.desk.agreements.set_policy(policy)
        coordinated = here.invite(study, ["site"])
        site = here.site(here.receive(coordinated.outgoing().data).study)
        site.accept()
        site.attach(
            make_extract(study.gate_variables(), {"secret": SECRETS, "y": np.arange(len(SECRETS)) % 2}),
            one_row_each=True,
        )
        review = site.run()
        assert {item.verdict for item in review.items} == {"blocked"}
        if way.startswith("many"):
            assert {item.rule for item in review.items} == {"room-for-rows"}
        with pytest.raises(Refusal, match="no exception can release it"):
            site.approve(review, Decision(exceptions={review.items[0].name: "The coordinator insists"}))
        site.approve(review)
        here.receive(site.release().data)
        content = coordinated.replies(1)["site"].content
    assert not content.analyses["leak"].outputs
    assert not re.search(r"\d\.|\[", content.replace(commitment="").to_bytes().decode())
