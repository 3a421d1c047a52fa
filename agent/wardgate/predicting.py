"""`wardgate predict`: apply a model file to a table of patients."""

from pathlib import Path

from wardgate.model_file import load_model
from wardgate.progress import Progress, silent
from wardgate.reading.extract import load, read_values
from wardgate_gate.cohort.rows import Rows


def predict(model: Path, data: Path, out: Path, *, progress: Progress = silent) -> None:
    import pandas as pd

    file, _ = load_model(model)
    values = read_values(load(data), {name: file.variables[name] for name in file.predictor.uses})
    levels = getattr(file.variables[file.predictor.outcome], "levels", ())
    names = [f"p_{level}" for level in levels] or ["mean"]
    pd.DataFrame(file.predictor.predict(Rows.of(file.variables, values)), columns=names).to_csv(out, index=False)
