"""A finished study, as the coordinator sends it and as the report shows it."""

import json
from typing import Any, Literal

from wardgate.display.blocks import Block
from wardgate.study.design import Question
from wardgate.study.model_file import parse_model
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Binary, Broadcast, Record, added
from wardgate_gate.release.reply import CohortAccount


class SiteRecord(Record):
    fingerprint: str
    standing: Literal["took part", "never replied", "had no data", "declined", "withdrew"]
    replied: tuple[int, ...]  # the exchanges
    cohort: CohortAccount | None


class TotalsRecord(Record):
    sites: tuple[str, ...]  # whose patients are in the last totals
    k: int
    repeat: int  # only the first release on a population is exact


class AnalysisResult(Record):
    method: str
    title: str
    version: str
    question: Question | None = added(None)
    exchanges: int  # to fit; one that only evaluates is not counted
    contributors: tuple[str, ...] = ()
    left_out: dict[str, str] = {}  # site → why, to follow "because"
    withheld: dict[str, dict[str, str]] = {}  # site → what → why
    failure: str = ""
    summary: dict[str, Any] = {}
    methods_text: str = ""
    blocks: tuple[Block, ...] = ()
    result: str = ""  # the method's own record, as JSON
    model: Binary | None = None  # a signed model file

    def entry(self) -> dict[str, Any]:
        """Its part of results.json."""
        basics = {"method": self.method, "exchanges": self.exchanges, "contributors": list(self.contributors)}
        entry = {**self.summary, **basics, "left_out": self.left_out}
        if self.failure:
            entry["failure"] = self.failure
        return entry


class Results(Broadcast):
    format: Literal[1] = 1
    study: Study
    version: int
    study_hash: str
    coordinator: str
    date: str
    exchanges: int
    sites: dict[str, SiteRecord]
    analyses: dict[str, AnalysisResult]
    rehearsal: bool = False
    notes: tuple[str, ...] = ()
    totals: TotalsRecord | None = added(None)

    def summary(self) -> dict[str, Any]:
        """results.json. It holds no date, key or id, so that a rehearsal repeats under its seed."""
        analyses = {name: analysis.entry() for name, analysis in self.analyses.items()}
        return {"title": self.study.title, "analyses": analyses}

    def summary_json(self) -> bytes:
        return json.dumps(self.summary(), indent=1, ensure_ascii=False, allow_nan=False).encode()

    def models(self) -> dict[str, bytes]:
        """The network's model files, by analysis."""
        models = {name: analysis.model for name, analysis in self.analyses.items() if analysis.model}
        for name, data in models.items():
            model, signer = parse_model(data)
            is_of_this_analysis = model.title == self.study.title and model.analysis == name
            if signer.name != self.coordinator or not is_of_this_analysis or model.adapted_at is not None:
                raise Refusal(f"The model of {name} is not one of this study. Do not use it; phone the coordinator.")
        return models
