"""A method is a few pure steps, with no files, keys or widgets."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pluggy

from wardgate.display.blocks import Block
from wardgate.study.design import Design, Question
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.errors import Refusal
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.plan import Plan
from wardgate_gate.record import Record
from wardgate_gate.release.reply import AnalysisReply
from wardgate_gate.statistics.base import Draft, Output

OptionsT = TypeVar("OptionsT", bound=Record)
TaskT = TypeVar("TaskT", bound=Record)
StateT = TypeVar("StateT", bound=Record)
ResultT = TypeVar("ResultT", bound=Record)
OutputT = TypeVar("OutputT", bound=Output)

hookspec = pluggy.HookspecMarker("wardgate")
hookimpl = pluggy.HookimplMarker("wardgate")


class Nothing(Record):
    """For a method with no options, task or state."""


@dataclass(frozen=True)
class Site:
    """What a step sees at a site."""

    name: str
    cohort: Cohort
    step: int  # the analysis's own exchange, from 1
    kept: Any  # what the last answer kept, as the method's `Kept`, or None
    rng: np.random.Generator  # the only randomness that a method may use


@dataclass(frozen=True)
class Answer:
    """`drafts` gives each slot a draft, or alternatives with the richest first.

    `skipped` names the slots left empty because the site has too few patients. The coordinator cannot tell that from
    the gate's own refusal. Never skip a total: every member must draft it, even one with no patients.
    """

    drafts: Mapping[str, Draft | Sequence[Draft]] = field(default_factory=dict)
    skipped: Collection[str] = ()
    kept: Record | None = None  # stays at the site, encrypted; None keeps what was there


class Replies(dict[str, AnalysisReply]):
    """Each site's reply, in order of name, and the network's totals. A silent site has no entry."""

    def __init__(self, by_site: Mapping[str, AnalysisReply] | None = None) -> None:
        super().__init__(by_site or {})
        self.totals: dict[str, Output] = {}  # by slot
        self.covered: dict[str, tuple[str, ...]] = {}  # slot → the sites whose patients are in its total
        self.absent: dict[str, str] = {}  # slot → why it has no total, to follow "because"

    def total(self, slot: str, kind: type[OutputT]) -> OutputT:
        """Without three members it is the sum of noisy figures by site, which may lack those of small sites."""
        if not isinstance(output := self.totals.get(slot), kind):
            raise Refusal(f"There is no total of {slot}, because {self.absent.get(slot, 'it was not asked for')}.")
        return output


@dataclass(frozen=True)
class Ask:
    task: Record  # every site on the roster can read it
    state: Record = field(default_factory=Nothing)  # stays with the coordinator
    evaluates_only: bool = False  # such an exchange is not counted among those that fit
    sites: tuple[str, ...] | None = None  # None asks all, as a total needs
    provisional: "Done | None" = None  # the result, with its error stated, should a silent member end it here


@dataclass(frozen=True)
class Done:
    result: Record  # goes to every site
    contributors: Sequence[str]
    model: Predictor | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)  # site → why, to follow "because"
    offer: tuple[str, Ask] | None = None  # why one more exchange would help, and that exchange


@dataclass(frozen=True)
class Adapted:
    """A site's own results. They need no gate, because they stay."""

    model: Predictor | None = None
    blocks: Sequence[Block] = ()


@dataclass(frozen=True)
class Comparison:
    """What a rehearsal adds, since one person holds all the rows there."""

    blocks: Sequence[Block] = ()
    summary: Mapping[str, Any] = field(default_factory=dict)


class Method(ABC, Generic[OptionsT, TaskT, StateT, ResultT]):
    """Raise `Refusal` for anything that a user can mend. Its message stays where the step ran."""

    title: ClassVar[str]
    version: ClassVar[str] = "1.0"  # sites work together while the part before the dot is the same
    question: ClassVar[Question | None] = None  # the designer offers the method to those who ask this
    usual_exchanges: ClassVar[int | None] = None  # with the default options, evaluation included; shown beside it
    Options: type[OptionsT]  # also yields the method's form
    Task: type[TaskT]
    State: type[StateT]
    Result: type[ResultT]
    Kept: ClassVar[type[Record]] = Nothing

    def __init__(self, options: OptionsT, design: Design) -> None:
        self.options, self.design = options, design

    @classmethod
    def warm_up(cls, options: OptionsT) -> None:
        """Import the heavy libraries that these options need. A worker calls it ahead of `answer`."""

    def completed_options(self) -> OptionsT:
        """The options that the study records and every site accepts. Fill in any default that depends on the others."""
        return self.options

    @abstractmethod
    def plan(self) -> Plan:
        """Check the options against the study, and declare all that could ever leave a site."""

    @abstractmethod
    def start(self) -> Ask: ...

    def reads_rows(self, task: TaskT) -> bool:
        """False where `answer` only names sums for the gate to compute. Its process is then sent no patients."""
        return True

    @abstractmethod
    def answer(self, task: TaskT, site: Site) -> Answer: ...

    @abstractmethod
    def combine(self, state: StateT, replies: Replies) -> Ask | Done:
        """If the members change, the steps after the first are taken again, from the state that `start` gave."""

    @abstractmethod
    def present(self, result: ResultT, others: Mapping[str, Mapping[str, Any]]) -> Sequence[Block]:
        """`others` holds the study's other analyses, as in results.json."""

    def summarise(self, result: ResultT) -> Mapping[str, Any]:
        """This analysis's entries in results.json."""
        return {}

    def warnings(self, result: ResultT) -> Sequence[str]:
        """What the coordinator should read at once, before the other analyses go on. It is in results.json too."""
        return ()

    def methods_text(self, result: ResultT) -> str:
        """A few sentences for a paper, on what was really done."""
        return ""

    def adapt(self, result: ResultT, site: Site) -> Adapted:
        return Adapted()

    def show_patient(self, result: ResultT, site: Site, patient: Rows) -> Sequence[Block]:
        """For the site's own screen."""
        return ()

    def compare(self, result: ResultT, sites: Mapping[str, Site], adapted: Mapping[str, Predictor]) -> Comparison:
        return Comparison()


class Hooks:
    """A plugin is a module, named by an entry point of the group `wardgate`. The entry point's name is the method's."""

    @hookspec(firstresult=True)
    def wardgate_method(self) -> type[Method[Any, Any, Any, Any]]:
        """The method's class."""
        raise NotImplementedError
