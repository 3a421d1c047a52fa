"""A study's design in plain words, for the report, the invitation and the ethics board."""

from wardgate.display.blocks import Block, Table
from wardgate.display.wording import label, listed, sentence
from wardgate.report.building import facts_table, table
from wardgate.study.dictionary import dictionary_rows
from wardgate.study.schema import Study
from wardgate.study.spelling import option_words
from wardgate.study.variables import Spec
from wardgate_gate.cohort.criteria import PARTS, Criterion
from wardgate_gate.variables import Category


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


def rows_kept(study: Study) -> str:
    if not study.patient or study.rows.keep == "one":
        return "one row for each patient"
    if study.rows.keep == "all":
        return "all of each patient's eligible rows"
    order = f", by {label(study.rows.order_by, study.gate_variables())}" if study.rows.order_by else ""
    return f"each patient's {study.rows.keep} eligible row{order}"


def design_blocks(study: Study) -> list[Block]:
    facts = {
        "Protocol": study.protocol,
        "Agreement": study.agreement,
        "Eligible": f"Patients whose {eligibility(study)}" if study.eligibility else "Every patient in the extract",
        "Rows used": sentence(rows_kept(study)),
        "Held out": sentence(held_out(study)) or "Nobody",
        "Sites that only evaluate": listed(study.sites.evaluate_only),
        **{f"Sites with the trait {trait}": listed(sites) for trait, sites in study.sites.traits.items()},
        "Waivers": " ".join(study.waivers.in_words()),
        "Cohorts are kept until": study.retain_until.isoformat() if study.retain_until else "No date is set",
    }
    return [facts_table("Design", facts), _variables(study), _analyses(study)]


def _variables(study: Study) -> Table:
    rows = []
    for column, name, kind, unit, allowed, missing, description, notes in dictionary_rows(study):
        spec = study.variables.get(name)
        heading = f"{spec.label} ({name})" if spec and spec.label else name or column
        settings = [
            f"Read from the column {column}." if name and column not in ("", name) else "",
            f"Missing where it is {missing}." if spec and spec.missing else "",
            *(_settings(spec) if spec else ()),
            description,
            notes,
        ]
        rows.append((heading, kind, f"{allowed} {unit}".strip(), " ".join(filter(None, settings))))
    columns: tuple[str, ...] = ("Variable", "Type", "Values")
    if any(settings for *_, settings in rows):
        columns += ("Settings",)
    note = "A category's first level is its reference, and an outcome's last level is the event. A blank is missing."
    return table("Variables", columns, (row[: len(columns)] for row in rows), note)


def _settings(spec: Spec) -> list[str]:
    """What changes a number, beyond what the data dictionary says."""
    number = spec.for_gate()
    if isinstance(number, Category):
        return ["Its levels are in order."] if number.ordered else []
    if isinstance(number.grid, int):
        grid = f"Counted in {number.grid} equal steps."
    else:
        grid = f"Counted in steps that are cut at {', '.join(f'{cut:.15g}' for cut in number.grid)}."
    return [grid, f"Models centre it at {number.origin:.15g}, and scale it by {number.spread:.15g}."]


def _analyses(study: Study) -> Table:
    rows: list[tuple[str, ...]] = []
    for name, analysis in study.analyses.items():
        rows += [(name,), ("method", analysis.method)]
        rows += [(key, _option_cell(value)) for key, value in analysis.options.items()]
    return table("Analyses and their options", ("Option", "Value"), rows)


def _option_cell(value: object) -> str:
    """An option that is not set takes the method's own choice, which may be everything: "none" would mislead."""
    return "not set" if value is None else option_words(value) or "none"
