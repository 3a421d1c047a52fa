"""All the sites' rows together, as only a rehearsal has them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.options import Options


@dataclass(frozen=True)
class PooledRows:
    rows: api.Rows  # each patient's first, where the outcome is known
    site: api.Array
    options: Options

    @classmethod
    def of(cls, sites: Mapping[str, api.Site], part: api.evaluation.Part, options: Options) -> "PooledRows":
        names = {options.outcome, options.baseline or options.outcome, *options.predictors}
        parts = [site.cohort.parts[part].first.having(options.outcome) for site in sites.values()]
        values = {name: np.concatenate([rows.values[name] for rows in parts]) for name in names}
        key, position = (np.concatenate([getattr(rows, name) for rows in parts]) for name in ("key", "position"))
        site = np.repeat(list(sites), [len(rows) for rows in parts])
        return cls(api.Rows(parts[0].variables, values, key, key, position), site, options)

    @property
    def outcomes(self) -> api.Array:
        return self.rows.codes(self.options.outcome)

    def sets(self, design: api.Design) -> dict[str, api.Array]:
        """The validation sets, by their names in results.json."""
        external = np.isin(self.site, design.evaluate_only)
        at_random = isinstance(design.split.test, int | float)
        sets = {"held_out" if at_random else "temporal": ~external, "external": external}
        return {name: among for name, among in sets.items() if among.any()}

    def auc(self, scores: api.Array, level: int, among: api.Array | bool = True) -> float | None:
        baseline = self.options.baseline
        at_risk = (self.rows.codes(baseline) < level if baseline else np.ones(len(scores), bool)) & among
        events = self.outcomes[at_risk] >= level
        return round(specialised.auc(scores[at_risk], events), 6) if events.any() and not events.all() else None
