"""Every command that the manuals show is run here, as one story."""

import re
from pathlib import Path

from tests.agent.cli.shell import type_in
from tests.agent.rounds.consortium import RISK, SEVERAL_EXCHANGES, patients, write_csv
from wardgate.rounds.stages import STAGES
from wardgate.study.model_file import load_model

DOCS = Path(__file__).parents[3] / "docs"


def fenced(page, language=""):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return "".join(text for its, text in blocks if its == language)


class Party:
    def __init__(self, folder, untried, person=None):
        self.folder, self.untried, self.person, self.code, self.fingerprint = folder, untried, person, "", ""
        self.words = ""

    def __call__(self, *lines, **variables):
        for line in lines:
            self.untried.discard(f"wardgate {line}")
            typed = line.replace("CODE", self.code).replace("FINGERPRINT", self.fingerprint)
            typed = typed.replace("WORDS", self.words)
            said = type_in(self.folder, f"wardgate {typed}", person=self.person, traceback=1, **variables)
            if re.search(r"wardgate (accept|approve) ", said.out):
                self.code = said.code
        return said

    def swap_cards(self, other, name, their_name):
        other.fingerprint, self.fingerprint = self("card --to stick").fingerprint, other("card --to stick").fingerprint
        other(f"pin stick/{name}.wgcard FINGERPRINT")
        self(f'pin "stick/{their_name}.wgcard" FINGERPRINT')

    def accept(self):
        self("import stick", "invitation", "accept CODE")

    def answer(self):
        self("run", "review", "approve CODE", "release --to stick")


def test_the_manuals_commands(tmp_path, monkeypatch, quick):
    monkeypatch.chdir(tmp_path)
    untried = {line for page in ("site", "reviewer", "coordinator") for line in fenced(f"{page}.md").splitlines()}
    centre, north, west, east = (Party(name, untried) for name in ("centre", "north", "west", "east"))
    for folder in ("stick", "drafts"):
        Path(folder).mkdir()
    Path("study.toml").write_text(SEVERAL_EXCHANGES, encoding="utf-8")
    sensitivity = RISK.replace("risk", "sensitivity").replace("= 2", "= 1")
    Path("amended.toml").write_text(SEVERAL_EXCHANGES + sensitivity, encoding="utf-8")
    Path("sites.csv").write_text(fenced("coordinator.md", "csv"), encoding="utf-8")
    write_csv(Path("extract.csv"), patients("north"))
    write_csv(Path("corrected.csv"), patients("north")[5:])

    centre('init "Trials Unit" --as statistician')
    recovery_key = north("init Northgate --as analyst").find(r"Recovery key: (.*)")
    west("init Westfield --as analyst")
    north.swap_cards(centre, "Northgate", "Trials Unit")
    west.swap_cards(centre, "Westfield", "Trials Unit")
    assert "Westfield" in centre("contacts").out
    north.words = centre.words = centre("roster make stick --to stick").find(r"The roster code: (.*)")
    north("roster show stick/roster.wgroster", "roster confirm stick/roster.wgroster WORDS")
    centre("roster confirm stick/roster.wgroster WORDS")
    assert "no figure would be exact" in centre("forecast study.toml sites.csv").out
    centre("ethics study.toml --site Northgate --site Westfield --out ethics.html")
    centre("invite study.toml --all-pinned --to stick")

    centre("contacts --email Northgate analyst@example.org", "due 2099-03-31", "remind --to drafts")
    north("next stick", "next", typed="later\n")
    north.accept()
    north.words = centre("roster code").find(r"The roster code: (.*)")
    north("roster confirm-study WORDS")
    north("invitation --ethics --out ethics.html", "policy", "plugins list", "attach extract.csv")
    north("backup northgate.wgbackup", "run", 'reject "Waiting for the corrected extract"')
    north("run", "review --values --out review.html", "approve CODE", "release --to stick")
    north("released --exchange 1 --out released.html")
    assert "would be a repeat" in north("attach corrected.csv --preview").out
    north(
        "export --to stick", "export --to drafts --email --address coordinator@example.org", "export --to drafts --text"
    )
    assert north("status").find(r"site's bundle is (\S+)\.") == centre("import stick").find(r"code (\S+)\.")
    assert re.search(r"Westfield +owes a reply +\d{4}-", centre("status").out)
    assert "--without-late" in centre("advance", status=1).err
    centre("advance --without-late --to stick", "set-aside Westfield", "report --interim --out interim")

    centre("ask-again --after 2 --to stick")
    north("approve-in-advance")
    while "Next: Write the report" not in centre("sync stick").out:
        assert "Released exchange" in north("sync stick").out
    north("sync stick", "results --out results", "models --out results --adapted")
    assert load_model(Path("results/risk.Northgate.not-gated.wgmodel"))[0].adapted_at == "Northgate"
    assert "adapted model exported" in north("ledger show --last 20").out
    centre("report --out report --paper paper", "models --out report")
    assert Path("report/results.json").read_bytes() == Path("results/results.json").read_bytes()
    assert {path.suffix for path in Path("paper").rglob("*.*")} == {".csv", ".docx", ".svg", ".pdf"}

    assert "sensitivity is added" in centre("amend amended.toml --preview").out
    centre("amend amended.toml --to stick")
    west.accept()
    west("no-data --to stick")
    east("init Eastbrook --as analyst")
    east.swap_cards(centre, "Eastbrook", "Trials Unit")
    centre("import stick", "amend --add Eastbrook --keep risk --to stick", "amend --restart table1 --to stick")
    east("import stick", "decline --to stick")
    north.accept()
    north("approve-in-advance --stop", "people add reviewer --role reviewer")
    north.person, reviewer = "analyst", Party("north", untried, "reviewer")
    north("policy --second-reviewer", "run", "review")
    assert "other than the analyst" in north("approve CODE", status=1).err
    reviewer("review", "approve CODE --hold-back table1")
    north("release --to stick")
    centre("import stick", "advance --to stick")

    north("people roles reviewer --role reviewer --role admin", "people list", "people passphrase")
    north("people remove reviewer", "ledger verify", "ledger export ledger.jsonl", "recovery-key")
    north("ledger verify-export ledger.jsonl --card stick/Northgate.wgcard")
    north("restore northgate.wgbackup --workspace restored")
    north("recover --as successor --workspace restored", recovery_key=recovery_key)
    successor = Party("restored", untried, "successor")
    assert "older backup" in successor("import stick").err
    successor('accept-lost-history "Compared with the printed summaries"')
    centre.fingerprint = north("replace-key").fingerprint
    north("card --to stick", "withdraw --to stick", "delete-data")
    centre("pin stick/Northgate.wgcard FINGERPRINT --replace", "import stick")
    board = centre("status").out
    assert re.search(r"Eastbrook +declined.*\n +Northgate +withdrew.*\n +Westfield +has no data", board)
    assert untried == set()


def test_the_python_example(tmp_path, monkeypatch, quick):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(fenced("python-api.md", "python"), names)
    assert all(site.name in Path("report/results.json").read_text(encoding="utf-8") for site in names["sites"])
    assert all(f"`{stage}`" in (DOCS / "python-api.md").read_text(encoding="utf-8") for stage in STAGES)
