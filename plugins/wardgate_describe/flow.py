"""The network's flow of patients, from everyone in the extracts to those whom the table describes."""

import numpy as np

from wardgate.api import Design, Table, evaluation, summaries

PARTS: dict[evaluation.Part, str] = {
    "train": "Described here",
    "validation": "Set aside for validation",
    "test": "Set aside for testing",
}


def patient_flow(total: summaries.FlowOutput, design: Design) -> summaries.PatientFlow:
    table, steps, k = total.table, len(total.criteria), total.figures.k
    counts = [
        summaries.FlowCount(n=None if is_small else round(value), exact=exact and not is_small)
        for value, exact, is_small in zip(table.values.tolist(), table.exact.tolist(), total.small, strict=True)
    ]
    has_part = [any(design.has_part(site, part) for site in design.sites) for part in PARTS]
    used = np.array([True] * steps + has_part)
    everyone = round(table.values[used].sum())
    return summaries.PatientFlow(
        k=k,
        extracted=summaries.FlowCount(n=everyone if everyone >= k else None, exact=bool(table.exact[used].all())),
        excluded=tuple(count.replace(criterion=words) for words, count in zip(total.criteria, counts, strict=False)),
        parts={part: count for part, count, has in zip(PARTS, counts[steps:], has_part, strict=True) if has},
    )


def flow_tables(flow: summaries.PatientFlow | None) -> list[Table]:
    """None where everyone is described. It is detail, since the report draws the flow before Table 1."""
    if not flow or (not flow.excluded and len(flow.parts) == 1):
        return []
    counts = [
        ("In the sites' extracts", flow.extracted),
        *((f"Not eligible, which requires that {count.criterion}", count) for count in flow.excluded),
        *((PARTS[part], count) for part, count in reversed(flow.parts.items())),
    ]
    notes = ["A patient is counted under the first criterion that they fail."] if len(flow.excluded) > 1 else []
    if not flow.extracted.exact:
        notes.append(
            f"≈: has a little noise. <{flow.k}: fewer than {flow.k}, or a few more nearly all at one hospital."
        )
    rows = tuple((label, count.text(flow.k)) for label, count in counts)
    return [Table(title="Flow of patients", columns=("", "Patients"), rows=rows, notes=tuple(notes), place="appendix")]
