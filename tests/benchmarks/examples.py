"""The example studies, each rehearsed in full, with its largest bundle."""

import tempfile

from tests.benchmarks import timing
from tests.conftest import SHARED

STUDIES = (
    ("heart", "heart", "site"),
    ("lungs", "lungs", "site"),
    ("periodontal", "periodontal", "Clinic"),
    ("stroke", "stroke", "COUNTRY"),
    ("stroke-outcome", "stroke", "COUNTRY"),
    ("cgd", "cgd", "center"),
    ("schools", "schools", "sch"),
    ("stroke", "stroke", "HOSPNUM"),
    ("stroke-hospitals", "stroke", "HOSPNUM"),
)


def main():
    for study, data, column in STUDIES:
        with tempfile.TemporaryDirectory() as out:
            files = SHARED / "studies" / f"{study}.toml", SHARED / "data" / f"{data}.csv"
            cost, sites, largest = timing.rehearsal_with_sizes(*files, column, out)
        timing.show(f"{study}.toml, {sites} sites: bundles up to {largest / 1e6:.2f} MB", cost, target="5 MB")
