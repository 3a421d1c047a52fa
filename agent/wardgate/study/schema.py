"""A study, as its file states it."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from wardgate.study.design import Design, suggestion
from wardgate.study.spelling import plain
from wardgate.study.variables import (
    CategorySpec,
    DateSpec,
    Name,
    NumberSpec,
    Spec,
    VariableSpec,
    check_inputs,
    first_repeat,
    for_gate,
)
from wardgate_gate.cohort.criteria import Criteria, Criterion, Needs, Split
from wardgate_gate.policy import Demands, Waivers
from wardgate_gate.record import Record, added
from wardgate_gate.variables import Category, Number

__all__ = ["Analysis", "CategorySpec", "NumberSpec", "Study"]

MAX_VARIABLES = 1000
MAX_ANALYSES = 50
MAX_RULES = 50
Prose = Annotated[str, Field(max_length=20_000)]


class Analysis(Record):
    """Every key but `method` is an option, which the method checks."""

    model_config = ConfigDict(extra="allow")
    method: Name

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Sites(Record):
    evaluate_only: tuple[Name, ...] = ()
    traits: Annotated[dict[Name, tuple[Name, ...]], Field(max_length=MAX_RULES)] = {}


class PatientRows(Record):
    """Which of a patient's eligible rows the cohort holds. With "one", a second row is a problem in the data."""

    keep: Literal["all", "first", "last", "one"] = "all"
    order_by: str | None = None


class Study(Record):
    format: Literal[1] = 1
    title: Annotated[str, Field(min_length=1, max_length=500)]
    question: Prose = ""
    protocol: Prose = ""
    agreement: Prose = ""
    retain_until: date | None = None
    patient: Name | None = None
    rows: PatientRows = PatientRows()
    variables: Annotated[dict[Name, VariableSpec], Field(min_length=1, max_length=MAX_VARIABLES)]
    eligibility: Annotated[tuple[Criterion, ...], Field(max_length=MAX_RULES)] = ()
    split: Split = Split()
    sites: Sites = Sites()
    policy: Demands = Demands()
    waivers: Waivers = added(Waivers())
    analyses: Annotated[dict[Name, Analysis], Field(max_length=MAX_ANALYSES)] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("variables", "analyses"):
            twice = first_repeat(getattr(self, key))
            if twice:
                raise ValueError(f"{key}.{twice}: names must differ by more than letter case or spaces")
        check_inputs(self.variables)
        used = {name for spec in self.variables.values() for name in spec.inputs}
        for name, spec in self.variables.items():
            if spec.input_only and name not in used:
                raise ValueError(f"variables.{name}.input_only: nothing is derived from it. Remove the variable")
            if self.patient and not spec.inputs and plain(spec.column or name) == plain(self.patient):
                raise ValueError(f"variables.{name}: the patient's identifier cannot be a variable. Remove it")
        for key, criterion in self.criteria_by_key().items():
            self._check_criterion(criterion, key)
        self._check_rows()
        return self

    def _in_cohort(self, name: str, key: str) -> Spec:
        if name not in self.variables:
            raise ValueError(f"{key}: the study has no variable {name!r}. {suggestion(name, self.variables)}")
        if self.variables[name].input_only:
            raise ValueError(f"{key}: {name!r} is input_only, so it is not in the cohort. Remove its input_only")
        return self.variables[name]

    def _check_criterion(self, criterion: Criterion, key: str) -> None:
        name, bounds = criterion.variable, criterion.bounds()
        spec = self._in_cohort(name, f"{key}.variable")
        if isinstance(spec, CategorySpec):
            if bounds:
                raise ValueError(f"{key}.{min(bounds)}: {name!r} is a category. List its levels in one_of")
            for level in sorted(set(criterion.one_of or ()) - set(spec.levels)):
                raise ValueError(f"{key}.one_of: {name!r} has no level {level!r}. {suggestion(level, spec.levels)}")
            return
        if criterion.one_of is not None:
            raise ValueError(f"{key}.one_of: {name!r} is a {spec.type}. Use at_least, above, at_most or below")
        for word, bound in bounds.items():
            if isinstance(bound, date) != isinstance(spec, DateSpec):
                raise ValueError(f"{key}.{word}: must be a {spec.type}, such as {spec.range[0]}, because {name!r} is")
        if not criterion.can_be_met(spec.for_gate()):
            raise ValueError(f"{key}: no value in the range of {name!r} meets it. Correct the rule or the range")

    def _check_rows(self) -> None:
        keep, order_by = self.rows.keep, self.rows.order_by
        if self.rows != PatientRows() and not self.patient:
            raise ValueError('rows: needs patient = "the column that identifies a patient", above the first table')
        if keep in ("first", "last") and not order_by:
            raise ValueError(f"rows.order_by: is needed to say which row is the {keep}. Name a date or a number")
        variable = self._in_cohort(order_by, "rows.order_by").for_gate() if order_by else None
        if isinstance(variable, Category) and not variable.ordered:
            raise ValueError(f"rows.order_by: {order_by!r} has no order. Name a date or a number")

    def criteria_by_key(self) -> dict[str, Criterion]:
        """Those of eligibility and of the split, by where they stand in the file."""
        found = {f"eligibility[{number}]": criterion for number, criterion in enumerate(self.eligibility, 1)}
        return found | {f"split.{part}": rule for part, rule in self.split if isinstance(rule, Criterion)}

    def gate_variables(self) -> dict[str, Number | Category]:
        """The cohort's variables, without how they are read."""
        return for_gate(self.variables)

    def methods(self, analyses: Iterable[str] | None = None) -> list[str]:
        """Of these analyses, or of all."""
        return [self.analyses[name].method for name in (self.analyses if analyses is None else analyses)]

    def named_sites(self) -> set[str]:
        return set(self.sites.evaluate_only).union(*self.sites.traits.values())

    def design(self, roster: Iterable[str]) -> Design:
        sites = tuple(sorted(roster))
        return Design(
            variables=self.gate_variables(),
            sites=sites,
            evaluate_only=tuple(site for site in sites if site in self.sites.evaluate_only),
            traits={trait: tuple(sorted(set(sites) & set(having))) for trait, having in self.sites.traits.items()},
            split=self.split,
            repeated=self.patient is not None and self.rows.keep == "all",
        )

    def criteria(self, site: str, needs: Iterable[Needs]) -> Criteria:
        return Criteria(
            eligibility=self.eligibility,
            split=self.split,
            evaluate_only=site in self.sites.evaluate_only,
            order_by=self.rows.order_by,
            keep="all" if self.rows.keep == "one" else self.rows.keep,
            needs=tuple(needs),
        )
