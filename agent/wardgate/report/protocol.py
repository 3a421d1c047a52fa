"""A study's design in plain words, for the report, the invitation and the ethics board."""

from typing import Any

from wardgate.blocks import Block, Table
from wardgate.report.wording import listed, sentence
from wardgate.study.schema import Study
from wardgate_gate.cohort.criteria import PARTS, Criterion
from wardgate_gate.variables import Number


def eligibility(study: Study) -> str:
    return listed(criterion.describe(study.gate_variables()) for criterion in study.eligibility)


def held_out(study: Study) -> str:
    parts = []
    for part in PARTS[1:]:
        share = getattr(study.split, part)
        if isinstance(share, Criterion):
            parts.append(f"patients whose {share.describe(study.gate_variables())} as the {part} part")
        elif share:
            parts.append(f"a random {share:.0%} of patients as the {part} part")
    return listed(parts)


def design_blocks(study: Study) -> list[Block]:
    facts = {
        "Protocol": study.protocol,
        "Agreement": study.agreement,
        "Eligible": f"Patients whose {eligibility(study)}" if study.eligibility else "Every patient in the extract",
        "A row is": "One record of a patient, who may have several" if study.patient else "One patient",
        "Held out": sentence(held_out(study)) or "Nobody",
        "Sites that only evaluate": listed(study.sites.evaluate_only),
        **{f"Sites with the trait {trait}": listed(sites) for trait, sites in study.sites.traits.items()},
        "Cohorts are kept until": study.retain_until.isoformat() if study.retain_until else "No date is set",
    }
    return [facts_table("Design", facts), _variables(study), _analyses(study)]


def facts_table(title: str, facts: dict[str, str]) -> Table:
    return Table(title=title, columns=("", ""), rows=tuple(fact for fact in facts.items() if fact[1]))


def _variables(study: Study) -> Table:
    rows = tuple(
        (name, "number", f"{variable.range[0]:.10g} to {variable.range[1]:.10g} {variable.unit}".strip())
        if isinstance(variable, Number)
        else (name, "ordered category" if variable.ordered else "category", ", ".join(variable.levels))
        for name, variable in study.gate_variables().items()
    )
    note = "A category's first level is its reference, and an outcome's last level is the event."
    return Table(title="Variables", columns=("Variable", "Type", "Values"), rows=rows, notes=(note,))


def _analyses(study: Study) -> Table:
    rows: list[tuple[str, ...]] = []
    for name, analysis in study.analyses.items():
        rows += [(name,), ("method", analysis.method)]
        rows += [(key, shown) for key, value in analysis.options.items() if (shown := _option(value))]
    return Table(title="Analyses and their options", columns=("Option", "Value"), rows=tuple(rows))


def _option(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {shown}" for key, inner in value.items() if (shown := _option(inner)))
    if isinstance(value, list | tuple):
        return ", ".join(f"({_option(v)})" if isinstance(v, list | tuple | dict) else _option(v) for v in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
