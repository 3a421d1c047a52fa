"""A site's fit to its own patients, which gives the network a point to start from."""

import numpy as np

from wardgate.api import Array, Refusal
from wardgate_peal.fitting import Fit, Problem
from wardgate_peal.likelihood import Layout, independent_columns
from wardgate_peal.patients import Exact, Patients
from wardgate_peal.structure import Structure, inverse_where_known

# Its variances leave to two figures, so it need not be exact.
ROUGHLY_FLAT = 0.02


def fit_alone(
    patients: Patients, structure: Structure, start: Array | None = None, residual: float | None = None
) -> Fit:
    """Columns that are constant or collinear at this site are left to the other sites."""
    every, kept = np.eye(len(patients.plain)), independent_columns(patients.plain[:-1, :-1])
    layout = Layout(every[:, kept], every[-1], every[:, :0], Structure(0, "independent"), restricted=True)
    if start is None:
        start = structure.apply(inverse_where_known, patients.zz.sum(axis=-1) / patients.rows)
    try:
        return Problem(Exact([patients]), layout, structure, residual=residual).solve(start[None], flat=ROUGHLY_FLAT)
    except np.linalg.LinAlgError:
        raise Refusal(
            "The model's terms explain the outcome exactly at this site. Check that the right column is matched to it."
        ) from None
