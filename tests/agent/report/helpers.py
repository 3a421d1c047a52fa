from html.parser import HTMLParser

from wardgate.study.results import AnalysisResult, Results, SiteRecord
from wardgate.study.schema import Study
from wardgate_gate.release.reply import CohortAccount

HOSTILE = ("=cmd()", "<script>alert(1)</script>", "../x", "$x$", '"><img src=x>', "{{ 7*7 }}")
VARIABLES = {
    "age": {"type": "number", "range": (0, 100), "unit": "years"},
    "stage": {"type": "category", "levels": ("I", "II", "III")},
}


class Parsed(HTMLParser):
    """A page as a browser would take it apart."""

    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(page)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip() and self.tags[-1] != "style":
            self.texts.append(data)


def make_study(**given):
    basics = {"title": "A study", "variables": VARIABLES, "analyses": {"risk": {"method": "fedavg"}}}
    return Study.model_validate(basics | given)


def make_site(train=100, steps=(), standing="took part", extracted=None):
    account = CohortAccount(k=11, extracted=extracted or train, steps=steps, parts={"train": train}, noise_sd=2.0)
    present = standing == "took part"
    return SiteRecord(fingerprint="f", standing=standing, replied=(1,) * present, cohort=account if present else None)


def make_results(sites, study=None, notes=(), **analysis):
    basics = {"method": "fedavg", "title": "A model", "version": "1.0", "exchanges": 1}
    contributors = tuple(site for site in sites if site not in analysis.get("left_out", ()))
    return Results(
        study=study or make_study(),
        version=1,
        study_hash="ab" * 32,
        coordinator="centre",
        date="2030-01-01",
        exchanges=1,
        sites=sites,
        analyses={"risk": AnalysisResult(**basics, contributors=contributors, **analysis)},
        notes=notes,
    )
