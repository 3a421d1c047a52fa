"""The degree beside three model-based measures, and against test error.

python -m tests.benchmarks.noniid_measures FOLDER, which holds data/ and studies/
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from wardgate.api import Number
from wardgate.reading.extract import read_by_site
from wardgate.study.file import load_study
from wardgate_noniid import one_table

# The site column, the outcome, and how many of the largest sites are sampled and are tested on.
DATA = {"stroke": ("COUNTRY", "death", 3, 12), "heart": ("site", "disease", 4, 4)}


def read(folder, name, site_column):
    study = load_study(folder / "studies" / f"{name}.toml")
    variables = study.gate_variables()

    def column(variable, values):
        return values if isinstance(variable, Number) else np.array([*variable.levels, None])[values]

    return pd.concat(
        pd.DataFrame(
            {name: column(variables[name], values) for name, values in extract.values.items()} | {"site": site}
        )
        for site, extract in read_by_site(folder / "data" / f"{name}.csv", study, site_column).items()
    )


def largest(table, sites):
    return table[table["site"].isin(table["site"].value_counts().index[:sites])]


def halves(table):
    rng = np.random.default_rng(0)
    return [
        one_table.degrees(rows.assign(site=rng.permutation(len(rows)) % 2), "site").iloc[0, 1]
        for _, rows in table.groupby("site")
        for _ in range(25)
    ]


def main(folder):
    for name, (site_column, outcome, sampled, tested) in DATA.items():
        table = read(folder, name, site_column)
        some = largest(table, sampled)
        alike = halves(some)
        print(f"\n{name}: {some['site'].value_counts().to_dict()}")
        print(f"Random halves: mean degree {np.mean(alike):.4f}, 0 in {alike.count(0)} of {len(alike)}")
        print(one_table.compare_measures(some, "site", outcome).round(3).to_string(), flush=True)
        errors = one_table.degree_against_error(largest(table, tested), "site", outcome)
        errors["1 − AUC"] = 1 - errors["auc"]
        trends = errors.groupby("family", sort=False)[["error", "1 − AUC", "degree"]].corr().xs("degree", level=1)
        print(
            f"Correlation with the degree, over {len(errors) // len(trends)} test sets:\n{trends.iloc[:, :2].round(2)}"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(Path(sys.argv[1]))
