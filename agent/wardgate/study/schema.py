"""A study, as its file states it."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from wardgate.methods.design import Design
from wardgate_gate.cohort.criteria import Criteria, Criterion, Needs, Split
from wardgate_gate.policy import Demands
from wardgate_gate.record import Record
from wardgate_gate.variables import Category, Number


class NumberSpec(Number):
    column: str | None = None
    missing: tuple[str | float, ...] = ()


class CategorySpec(Category):
    column: str | None = None
    missing: tuple[str | float, ...] = ()
    codes: dict[str, str] = {}


VariableSpec = Annotated[NumberSpec | CategorySpec, Field(discriminator="type")]


class Analysis(Record):
    """Every key but `method` is an option, which the method checks."""

    model_config = ConfigDict(extra="allow")
    method: str

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Sites(Record):
    evaluate_only: tuple[str, ...] = ()
    traits: dict[str, tuple[str, ...]] = {}


class Study(Record):
    format: Literal[1] = 1
    title: str
    question: str = ""
    protocol: str = ""
    agreement: str = ""
    retain_until: date | None = None
    patient: str | None = None
    variables: dict[str, VariableSpec]
    eligibility: tuple[Criterion, ...] = ()
    split: Split = Split()
    sites: Sites = Sites()
    policy: Demands = Demands()
    analyses: dict[str, Analysis]

    def gate_variables(self) -> dict[str, Number | Category]:
        """The variables without how they are read."""
        return {
            name: (kind := Number if isinstance(spec, Number) else Category)(
                **{field: getattr(spec, field) for field in kind.model_fields}
            )
            for name, spec in self.variables.items()
        }

    def named_sites(self) -> set[str]:
        return set(self.sites.evaluate_only).union(*self.sites.traits.values())

    def design(self, roster: Iterable[str]) -> Design:
        sites = tuple(sorted(roster))
        return Design(
            variables=self.gate_variables(),
            sites=sites,
            evaluate_only=tuple(site for site in sites if site in self.sites.evaluate_only),
            traits={trait: tuple(s for s in sites if s in having) for trait, having in self.sites.traits.items()},
            split=self.split,
            repeated=self.patient is not None,
        )

    def criteria(self, site: str, needs: Iterable[Needs]) -> Criteria:
        evaluate_only = site in self.sites.evaluate_only
        return Criteria(eligibility=self.eligibility, split=self.split, evaluate_only=evaluate_only, needs=tuple(needs))
