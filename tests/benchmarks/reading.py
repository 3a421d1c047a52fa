"""Load and prepare a large synthetic CSV, against pandas.read_csv: python tests/benchmarks/reading.py [ROWS] [SHAPE]

Each side runs in a fresh process. The study uses all 30 columns. Peak memory needs a POSIX system.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

# Categories, whole numbers, one-decimal numbers and full-precision numbers, beside one identifier.
SHAPES = {"mixed": (10, 9, 7, 3), "codes": (0, 29, 0, 0), "floats": (0, 0, 0, 29)}
LEVELS = ["no", "yes", "unsure"]


def names(shape):
    return [f"{kind}{at}" for kind, count in zip("cidf", SHAPES[shape], strict=True) for at in range(count)]


def write(path, rows, shape):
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
            patient = pc.binary_join_element_wise("P", pa.array(start + np.arange(step)).cast("string"), "")
            table = pa.table({"patient": patient} | {name: draw[name[0]]() for name in names(shape)})
            pyarrow.csv.write_csv(
                table, file, pyarrow.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            )


def with_pandas(path, shape):
    import pandas as pd

    yield "start", {}
    table = pd.read_csv(path)
    yield "read", {"table_mb": round(table.memory_usage(deep=True).sum() / 1e6)}


def with_wardgate(path, shape):
    import pandas  # noqa: F401  (pyarrow loads it; neither side is charged for imports)

    from wardgate.reading.extract import read_extract
    from wardgate.study.schema import Study
    from wardgate_gate.cohort.preparing import prepare

    number, category = {"type": "number", "range": [0, 250]}, {"type": "category", "levels": LEVELS}
    variables = {name: category if name[0] == "c" else number for name in names(shape)}
    study = Study.model_validate({"title": "t", "patient": "patient", "variables": variables, "split": {"test": 0.2}})
    updates = []
    yield "start", {}
    extract = read_extract(path, study, progress=lambda *update: updates.append(update))
    yield "read", {"progress_updates": len(updates)}
    prepare(extract, study.criteria("site", ()), 11, bytes(32))
    yield "prepared", {}


def measure(side, path, shape):
    figures = {}
    for stage, more in {"pandas": with_pandas, "wardgate": with_wardgate}[side](Path(path), shape):
        now = np.array([time.process_time(), time.perf_counter()])
        if stage == "start":
            start = now
        else:
            figures |= dict(zip((f"{stage}_cpu", f"{stage}_wall"), (now - start).round(1), strict=True)) | more
    print(side, json.dumps(figures | {"peak_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 977)}))


def main(rows="5000000", shape="mixed"):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "large.csv"), int(rows), shape)
        print(f"{int(rows):,} rows, {shape}, {path.stat().st_size / 1e6:.0f} MB", flush=True)
        for side in ("pandas", "wardgate"):
            subprocess.run([sys.executable, __file__, "--measure", side, path, shape], check=True)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(*sys.argv[1:])
