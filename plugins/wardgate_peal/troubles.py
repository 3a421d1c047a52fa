"""Models that the data cannot support, each with the term at fault and a remedy."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from wardgate.api import Refusal, reason_for, summaries
from wardgate_peal.inference import Spread
from wardgate_peal.likelihood import Layout, independent_columns
from wardgate_peal.network import Network
from wardgate_peal.terms import INTERCEPT, Terms

listed = summaries.formatting.listed


def check_estimable(terms: Terms, layout: Layout, network: Network) -> None:
    if network.rows <= network.patients.sum():
        raise Refusal(
            "No patient has more than one visit, so patients cannot be told from chance variation. "
            "Check the study's `patient` column, and that it keeps all of a patient's rows."
        )
    whole = np.column_stack([layout.fixed, layout.outcome])
    kept = independent_columns(whole.T @ network["sums"].sum(axis=0) @ whole)
    if lost := [position for position in range(len(terms.labels)) if position not in kept]:
        label, term = terms.labels[lost[0]], terms.term_of[lost[0]]
        fewer = "use fewer knots, " * ("spline(" in label)
        raise Refusal(
            f"The effect of {label} cannot be estimated: at the contributing sites it is constant, or follows from "
            f"the terms before it. Remove {term} from `fixed`, {fewer}or drop a level that nobody has. If it does "
            "vary, but over a tiny part of its range, narrow the variable's `range`."
        )
    if len(terms.labels) not in kept:
        raise Refusal(
            f"{terms.options.outcome} hardly varies once the fixed effects are known. Remove any term that is derived "
            "from it. If it varies over a tiny part of its range, narrow its `range`."
        )


def simplification(terms: Terms) -> str:
    term, columns = Counter(filter(None, reversed(terms.term_of))).most_common(1)[0]
    others = ["use fewer knots"] * bool(terms.knots) + ["drop a patient slope"] * bool(terms.options.patient_slopes)
    return (
        f"The model has {terms.width} columns with the outcome, and a site needs at least three patients for each. "
        f"To suit smaller sites, remove {term} ({columns} column{'s' * (columns > 1)}) from `fixed`"
        f"{''.join(f', or {other}' for other in others)}."
    )


def who_and_why(reasons: Mapping[str, str]) -> str:
    return " ".join(
        f"{listed([site for site in reasons if reasons[site] == why])} sat out because {why}."
        for why in dict.fromkeys(reasons.values())
    )


def nobody_contributed(terms: Terms, reasons: Mapping[str, str]) -> Refusal:
    failed = set(reasons.values()) == {reason_for("method-failed")}
    remedy = "Each site's review says what stopped it." if failed else simplification(terms)
    return Refusal(f"No site could contribute to this model. {who_and_why(reasons)} {remedy}")


def singular_fit(spread: Spread) -> str:
    where = f" at {spread.site}" if spread.site else ""
    if zero := [term for term, sd in zip(spread.terms, spread.sds, strict=True) if sd == 0]:
        slopes = [term for term in zero if term != INTERCEPT]
        remedy = f", and it could be removed from `{spread.level}_slopes`" if slopes and not spread.site else ""
        return (
            f"The variance of {listed(zero)} between {spread.level}s{where} is estimated at zero. "
            f"The fixed effects are still valid{remedy}."
        )
    return (
        f"The {spread.level} effects of {listed(spread.terms)}{where} are perfectly correlated. The fixed effects are "
        f'still valid. For a simpler model, set {spread.level}_covariance = "independent", or remove a slope.'
    )
