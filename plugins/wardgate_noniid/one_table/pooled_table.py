"""A data frame as variables, rows and a matrix for models."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from wardgate.api import Array, Category, Number, Refusal, Rows, summaries
from wardgate.api.formatting import listed, suggestion

MAX_LEVELS = 250
MIN_ROWS = 40  # so that a tenth of a site is still a sample


@dataclass(frozen=True)
class PooledTable:
    """Samples are arrays of row positions."""

    rows: Rows
    sites: dict[str, Array]
    outcome: str | None

    @classmethod
    def of(cls, table: pd.DataFrame, site_column: str, outcome: str | None = None) -> "PooledTable":
        """Numeric columns are numbers. The outcome, and every other column, is a category."""
        table = table.rename(columns=str)
        for name in filter(None, (site_column, outcome)):
            if name not in table:
                raise Refusal(f"The table has no column {name!r}. {suggestion(name, table.columns)}")
        if table.columns.has_duplicates or table.shape[1] < 2 + bool(outcome) or outcome == site_column:
            raise Refusal("Give a table with a site column and at least one feature, each under a name of its own.")
        if table[site_column].isna().any():
            raise Refusal(f"Some rows have no {site_column}. Fill it in, or leave those rows out.")
        table = table.dropna(subset=[outcome]) if outcome else table
        sites = {str(site): np.asarray(rows) for site, rows in table.groupby(site_column).indices.items()}
        if len(sites) < 2:
            raise Refusal(f"{site_column} names fewer than two sites, so there is nothing to compare.")
        if outcome and table[outcome].nunique() != 2:
            raise Refusal(f"{outcome} has {table[outcome].nunique()} values. Choose an outcome with two.")
        small = [site for site, rows in sites.items() if len(rows) < MIN_ROWS]
        if outcome and small:
            raise Refusal(f"Models need {MIN_ROWS} rows a site. Leave out {listed(small)}.")
        variables, values = {}, {}
        for name in table.columns.drop(site_column):
            variables[name], values[name] = _read(name, table[name], name == outcome)
        return cls(Rows.of(variables, values), sites, outcome)

    @cached_property
    def labels(self) -> Array:
        return self.rows.values[str(self.outcome)]

    @cached_property
    def features(self) -> Array:
        """Standardised numbers, with the mean for missing, and an indicator for each level and for missing."""
        columns = []
        for name, variable in self.rows.variables.items():
            values = self.rows.values[name]
            if isinstance(variable, Number):
                columns.append(np.nan_to_num((values - variable.origin) / variable.spread))
            elif name != self.outcome:
                columns += [values == code for code in np.unique(values)]
        return np.column_stack(columns).astype(float)

    def summary(self, samples: Iterable[Array]) -> summaries.Summary:
        return summaries.of_rows({str(number): self.rows.take(sample) for number, sample in enumerate(samples)})

    def degree(self, benchmark: Array, samples: list[Array]) -> list[float]:
        summary = self.summary([benchmark, *samples])
        others = np.arange(1, len(samples) + 1)
        return [float(degree) for degree in summaries.between(summary, others, 0 * others).degree]


def _read(name: str, column: pd.Series, is_outcome: bool) -> tuple[Number | Category, Array]:
    if column.dtype.kind in "fiu" and not is_outcome:
        values = column.to_numpy(float, na_value=np.nan)
        if np.isinf(values).any():
            raise Refusal(f"{name} holds an infinite number. Correct it, or make it missing.")
        known = values[~np.isnan(values)] if column.notna().any() else np.zeros(1)
        span = (float(known.min()), float(np.nextafter(known.max(), np.inf)))
        return Number(range=span, grid=1, center=float(known.mean()), scale=float(known.std()) or 1), values
    codes, levels = column.factorize(sort=True)
    if len(levels) > MAX_LEVELS:
        raise Refusal(f"{name} has over {MAX_LEVELS} different texts. Leave it out, or make it numeric.")
    variable = Category(levels=tuple(map(str, range(max(len(levels), 2)))))
    return variable, np.where(codes < 0, variable.missing_code, codes).astype(np.uint8)


def mixture(first: Array, second: Array, rng: np.random.Generator) -> Array:
    """Equal numbers from both, and as many in all as the smaller has."""
    half = min(len(first), len(second)) // 2
    return np.concatenate([rng.choice(rows, half, replace=False) for rows in (first, second)])


def degrees(table: pd.DataFrame, site_column: str) -> pd.DataFrame:
    """The degree between each pair of sites, over all the other columns."""
    pooled = PooledTable.of(table, site_column)
    matrix = summaries.degree_matrix(pooled.summary(pooled.sites.values()))
    return pd.DataFrame(matrix, list(pooled.sites), list(pooled.sites))
