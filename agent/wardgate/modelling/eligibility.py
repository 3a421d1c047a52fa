"""An analysis's own criteria, for a sensitivity analysis."""

from datetime import date, timedelta

from wardgate.study.design import Design, suggestion
from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.errors import Refusal
from wardgate_gate.variables import Category


def check_criterion(criterion: Criterion, design: Design) -> None:
    name, variable = criterion.variable, design.variable(criterion.variable, "eligibility")
    if isinstance(variable, Category):
        if criterion.bounds():
            raise Refusal(f"eligibility: {name!r} is a category. List its levels in one_of.")
        unknown = sorted(set(criterion.one_of or ()) - set(variable.levels))
        if unknown:
            raise Refusal(
                f"eligibility: {name!r} has no level {unknown[0]!r}. {suggestion(unknown[0], variable.levels)}"
            )
        return
    if criterion.one_of:
        raise Refusal(f"eligibility: {name!r} is not a category. Use at_least, above, at_most or below.")
    for word, bound in criterion.bounds().items():
        if isinstance(bound, date):
            starts_month = word in ("at_least", "below")
            if (bound + timedelta(days=not starts_month)).day != 1:
                day = "first" if starts_month else "last"
                raise Refusal(f"eligibility: one day could point at one person. Use the {day} day of a month.")
        elif not variable.is_round(bound):
            raise Refusal(
                f"eligibility: {bound:.12g} is so exact that it could point at one person. Use a multiple of "
                f"{variable.round_step:g}, such as {variable.nearest_round(bound):.12g}."
            )
    if not criterion.can_be_met(variable):
        raise Refusal(f"eligibility: no value in the range of {name!r} meets it. Correct the rule or the range.")
