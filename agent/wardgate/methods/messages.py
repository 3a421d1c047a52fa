"""What a worker returns. It is always JSON, so the process that holds the keys never unpickles a plugin's objects."""

from typing import Any

from wardgate.display.blocks import Block
from wardgate.study.design import Question
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.plan import Plan
from wardgate_gate.record import Record
from wardgate_gate.release.checking import Offer


class Description(Record):
    title: str
    about: str
    version: str
    options_schema: dict[str, Any]
    steps_at_site: tuple[str, ...]  # the optional ones that it has
    question: Question | None = None
    usual_exchanges: int | None = None


class Planned(Record):
    title: str
    version: str
    options: dict[str, Any]  # with every default filled in
    plan: Plan


class Finished(Record):
    result: str
    summary: dict[str, Any]
    methods_text: str
    contributors: tuple[str, ...]
    left_out: dict[str, str]
    model: Predictor | None


class Asked(Record):
    task: str
    state: str
    evaluates_only: bool
    sites: tuple[str, ...] | None
    provisional: Finished | None = None


class Combined(Record):
    """With both, the analysis could stop here, and `why_ask` says what another exchange would bring."""

    ask: Asked | None = None
    finished: Finished | None = None
    why_ask: str = ""


class Reads(Record):
    rows: bool


class Answered(Record):
    offer: Offer
    kept: str | None


class Shown(Record):
    blocks: tuple[Block, ...] = ()
    model: Predictor | None = None
    summary: dict[str, Any] = {}


class Failure(Record):
    message: str
    details: str = ""  # a traceback, where the method did not mean to stop
