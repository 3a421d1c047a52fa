"""Linear regression from cross-products: one exchange gives the fit of the pooled rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from wardgate import api


class Options(api.Record):
    outcome: api.NumberName = Field(description="The number to explain.")
    predictors: tuple[api.VariableName, ...] = Field(min_length=1, description="The variables that explain it.")


class Term(api.Record):
    term: str
    estimate: float
    se: float


class Fit(api.Record):
    terms: tuple[Term, ...]
    patients: int


class LinearRegression(api.Method[Options, api.Nothing, api.Nothing, Fit]):
    """Least squares, as if all the sites' patients were in one table."""

    title = "Linear regression"
    Options, Task, State, Result = Options, api.Nothing, api.Nothing, Fit

    def terms(self) -> list[tuple[str, api.Column, float]]:
        """Each term's name, its column, and what the gate divides that column by."""
        terms: list[tuple[str, api.Column, float]] = [("intercept", api.One(), 1.0)]
        for name in self.options.predictors:
            variable = self.design.variable(name, "predictors")
            if isinstance(variable, api.Number):
                terms.append((name, api.Value(variable=name, centred=False), variable.spread))
            else:
                terms += [(f"{name}[{one}]", api.Level(variable=name, level=one), 1.0) for one in variable.levels[1:]]
        return terms

    def plan(self) -> api.Plan:
        outcome, used = self.options.outcome, (self.options.outcome, *self.options.predictors)
        self.design.number(outcome, "outcome")
        if len(set(used)) < len(used):
            raise api.Refusal("predictors: name each variable once, and leave out the outcome.")
        if self.design.repeated:
            raise api.Refusal('this method needs one row a patient. Set keep = "first" under [rows].')
        purpose = "Sums of products, for a linear regression"
        slot = api.Slot(kind="cross-products", purpose=purpose, variables=used, shape=(len(self.terms()),))
        return api.Plan(slots={"sums": slot}, exchanges=1, needs=api.Needs(outcomes=(outcome,), inferential=used))

    def start(self) -> api.Ask:
        return api.Ask(api.Nothing())

    def answer(self, task: api.Nothing, site: api.Site) -> api.Answer:
        columns = tuple(column for _, column, _ in self.terms())
        outcome = api.Value(variable=self.options.outcome, centred=False)
        return api.Answer({"sums": api.CrossProducts(columns=columns, outcome=outcome)})

    def combine(self, state: api.Nothing, replies: Mapping[str, api.AnalysisReply]) -> api.Done:
        outputs = {site: reply.outputs.get("sums") for site, reply in replies.items()}
        sent = {site: output for site, output in outputs.items() if isinstance(output, api.CrossProductsOutput)}
        if not sent:
            raise api.Refusal("No site could release its sums. Try fewer predictors.")
        sums = np.sum([output.matrices[0] for output in sent.values()], axis=0)
        xx, xy, yy = sums[:-1, :-1], sums[:-1, -1], sums[-1, -1]
        if np.linalg.cond(xx) > 1e7:  # the sums are rounded, so exact singularity would not show
            raise api.Refusal("A predictor is constant, or follows from the others. Leave it out.")
        patients = sum(output.patients for output in sent.values())
        estimates = np.linalg.solve(xx, xy)
        errors = np.sqrt(np.linalg.inv(xx).diagonal() * max(yy - xy @ estimates, 0) / (patients - len(xx)))
        unit = self.design.number(self.options.outcome, "outcome").spread
        terms = tuple(
            Term(term=name, estimate=estimate * unit / divisor, se=error * unit / divisor)
            for (name, _, divisor), estimate, error in zip(self.terms(), estimates, errors, strict=True)
        )
        return api.Done(Fit(terms=terms, patients=patients), contributors=list(sent))

    def present(self, result: Fit, others: Mapping[str, Mapping[str, Any]]) -> Sequence[api.Block]:
        title = f"Linear regression of {self.options.outcome} in {result.patients:,} patients"
        rows = tuple((one.term, f"{one.estimate:.4g}", f"{one.se:.2g}") for one in result.terms)
        return [api.Table(title=title, columns=("Term", "Estimate", "Standard error"), rows=rows)]

    def summarise(self, result: Fit) -> Mapping[str, Any]:
        return result.model_dump()


@api.hookimpl
def wardgate_method() -> type[LinearRegression]:
    return LinearRegression
