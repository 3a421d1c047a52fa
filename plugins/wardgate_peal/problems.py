"""Models that the data cannot support, each with the term at fault and a remedy."""

from collections.abc import Mapping, Sequence

import numpy as np

from wardgate.api import Design, Refusal, Replies
from wardgate.api.formatting import listed, reason_for
from wardgate_peal.inference import RandomCovariance
from wardgate_peal.likelihood import Layout, independent_columns
from wardgate_peal.messages import VARIANCES
from wardgate_peal.released import NO_INFORMATION, ReleasedSums
from wardgate_peal.terms import INTERCEPT, Terms

SMALL_SITES = "With three sites or more, a site of any size counts through the network's totals."
_ENOUGH_FOR_VARIANCES = 50  # patients


def check_estimable(terms: Terms, layout: Layout, sent: Sequence[ReleasedSums]) -> None:
    is_exact = all(sums.has_slopes for sums in sent)
    if is_exact and sum(sums.rows - sums.patients for sums in sent) <= 0:
        raise Refusal(
            "No patient has more than one visit, so patients cannot be told from chance variation. "
            "Check the study's `patient` column, and that it keeps all of a patient's rows."
        )
    whole = np.column_stack([layout.fixed, layout.outcome])
    kept = independent_columns(
        whole.T @ sum(sums.sums + sums.unknown * sums.rows / NO_INFORMATION for sums in sent) @ whole
    )
    lost = [position for position in range(len(terms.labels)) if position not in kept]
    if lost:
        label, term = terms.labels[lost[0]], terms.term_of[lost[0]]
        fewer = "use fewer knots, " if "spline(" in label else ""
        raise Refusal(
            f"The effect of {label} cannot be estimated: at the contributing sites it is constant, or follows from "
            f"the terms before it. Remove {term} from `fixed`, {fewer}or drop a level that nobody has. If it does "
            "vary, but over a tiny part of its range, narrow the variable's `range`."
        )
    if is_exact and len(terms.labels) not in kept:
        raise Refusal(
            f"{terms.options.outcome} hardly varies once the fixed effects are known. Remove any term that is derived "
            "from it. If it varies over a tiny part of its range, narrow its `range`."
        )


def check_some_site_can_start(terms: Terms, replies: Replies, sizes: Mapping[str, int]) -> None:
    """For when no site sent the variances of its own fit. A total can do without them."""
    withheld = {replies[site].withheld.get(VARIANCES) for site, size in sizes.items() if size >= _ENOUGH_FOR_VARIANCES}
    if withheld == {"too-few-patients"}:
        raise Refusal(
            f"{terms.options.outcome} changes between visits in too few patients. Check the study's `patient` column, "
            "and that each of a patient's visits has its own row and value. For one value a patient, use `regression`."
        )
    if not terms.design.members:
        raise nobody_contributed(reasons(terms.design, replies, VARIANCES))


def reasons(design: Design, replies: Replies, slot: str) -> dict[str, str]:
    """Why each site that should have filled this slot did not."""
    return {
        site: reason_for(reply.withheld.get(slot) or reply.sits_out or "")
        for site, reply in replies.items()
        if slot not in reply.outputs and site not in design.evaluate_only
    }


def who_and_why(left_out: Mapping[str, str]) -> str:
    return " ".join(
        f"{listed([site for site in left_out if left_out[site] == why])} sat out because {why}."
        for why in dict.fromkeys(left_out.values())
    )


def nobody_contributed(left_out: Mapping[str, str]) -> Refusal:
    failed = set(left_out.values()) == {reason_for("method-failed")}
    remedy = "Each site's review says what stopped it." if failed else SMALL_SITES
    return Refusal(f"No site could contribute to this model. {who_and_why(left_out)} {remedy}")


def too_small_for_noise() -> Refusal:
    return Refusal(
        "The network's total has full noise, as on a repeat or with very few patients, and no site is large enough to "
        "estimate the variances by itself. Add a site of about 20 patients or more."
    )


def singular_fit(terms: Terms, effects: RandomCovariance) -> str:
    where = f" at {effects.site}" if effects.site else ""
    zero = [term for term, sd in zip(effects.terms, effects.sds, strict=True) if sd == 0]
    if zero:
        names = listed([*map(terms.random_effect_in_words, zero)])
        slopes = [term for term in zero if term != INTERCEPT]
        remedy = f", and it could be removed from `{effects.level}_slopes`" if slopes and not effects.site else ""
        return (
            f"The variance of {names} between {effects.level}s{where} is estimated at zero. "
            f"The fixed effects are still valid{remedy}."
        )
    return (
        f"Between {effects.level}s{where}, {listed([*map(terms.random_effect_in_words, effects.terms)])} "
        "are perfectly correlated. The fixed effects "
        f'are still valid. For a simpler model, set {effects.level}_covariance = "independent", or remove a slope.'
    )
