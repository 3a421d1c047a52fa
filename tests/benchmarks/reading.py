"""Load and prepare a large synthetic CSV, against pandas.read_csv. The study uses all 30 columns."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.benchmarks import timing

# Categories, whole numbers, one-decimal numbers and full-precision numbers, beside one identifier.
SHAPES = {"mixed": (10, 9, 7, 3), "codes": (0, 29, 0, 0)}
CASES = {
    "mixed columns": ("mixed", 1),
    "the same, 5 rows a patient in no order": ("mixed", 5),
    "all whole numbers": ("codes", 1),
}
LEVELS = ["no", "yes", "unsure"]


def names(shape):
    return [f"{kind}{at}" for kind, count in zip("cidf", SHAPES[shape], strict=True) for at in range(count)]


def write(path, rows, shape, visits):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    rng, step = np.random.default_rng(0), min(rows, 250_000)
    draw = {
        "c": lambda: pa.array(LEVELS).take(rng.integers(0, 3, step)),
        "i": lambda: rng.integers(0, 200, step),
        "d": lambda: pa.array(rng.normal(100, 15, step).round(1), mask=rng.random(step) < 0.05),
        "f": lambda: rng.normal(100, 15, step),
    }
    with path.open("wb") as file:
        for start in range(0, rows, step):
            numbers = rng.integers(rows // visits, size=step) if visits > 1 else start + np.arange(step)
            patient = pc.binary_join_element_wise("P", pa.array(numbers).cast("string"), "")
            table = pa.table({"patient": patient} | {name: draw[name[0]]() for name in names(shape)})
            pyarrow.csv.write_csv(
                table, file, pyarrow.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            )


def with_pandas(path):
    import pandas as pd

    cost, table = timing.timed(pd.read_csv, path)
    return cost, int(table.memory_usage(deep=True).sum())


def with_wardgate(path, shape, visits, prepared=True):
    import pandas  # noqa: F401  (pyarrow loads it; neither side is charged for imports)

    from wardgate.reading.extract import read_extract
    from wardgate.study.schema import Study
    from wardgate_gate.cohort.preparing import prepare

    number, category = {"type": "number", "range": [0, 250]}, {"type": "category", "levels": LEVELS}
    variables = {name: category if name[0] == "c" else number for name in names(shape)}
    written = {"title": "t", "patient": "patient", "variables": variables, "split": {"test": 0.2}}
    study = Study.model_validate(written | ({"rows": {"keep": "all"}} if visits > 1 else {}))
    updates = []
    with timing.stopwatch() as cost:
        extract = read_extract(Path(path), study, progress=lambda *update: updates.append(update))
        if prepared:  # as `attach` does
            prepare(replace(extract, once=True), study.criteria("site", ()), 11, bytes(32))
    return cost, len(updates)


def main(rows=5_000_000):
    for words, (shape, visits) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "large.csv"), rows, shape, visits)
            sides = [
                (with_pandas, path),
                (with_wardgate, path, shape, visits, False),
                (with_wardgate, path, shape, visits),
            ]
            runs = [[timing.apart(*side) for side in sides] for _ in range(5)]
        medians = (sorted(side, key=lambda run: run[0].wall)[2] for side in zip(*runs, strict=True))
        (theirs, size), (read, _), (ours, updates) = medians
        timing.show(f"Read {rows:,} rows by 30, {words}", read, "`pandas.read_csv`", theirs, "0.5")
        timing.show("The same, and prepare the cohort", ours, "`pandas.read_csv`", theirs)
        timing.note(
            f"Memory: {ours.peak / size:.1f} times the table's {size / 1e6:,.0f} MB. {updates} progress updates."
        )
