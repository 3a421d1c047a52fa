"""A forecast's table of sites, which is read as an extract is."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wardgate.progress import silent
from wardgate.reading.deriving import complete
from wardgate.reading.matching import Matching
from wardgate.reading.problems import refuse_open
from wardgate.reading.request import Request
from wardgate.reading.scanning import Scan
from wardgate.study.schema import Study
from wardgate.study.variables import NumberSpec
from wardgate_gate.errors import Refusal

MAX_PATIENTS = 1_000_000
SITES_TABLE = Study.model_construct(
    title="Sites",
    variables={"patients": NumberSpec(range=(1, MAX_PATIENTS)), "event_rate": NumberSpec(range=(0, 1))},
)


@dataclass(frozen=True)
class Expected:
    patients: int  # who are eligible
    event_rate: float = 0.5  # the share in an outcome's last level

    def __post_init__(self) -> None:
        if not (1 <= self.patients <= MAX_PATIENTS and 0 <= self.event_rate <= 1):
            raise Refusal(
                f"Give each site 1 to {MAX_PATIENTS:,} patients, and an event rate from 0 to 1, such as 0.15."
            )


def read_expected(path: Path, matching: Matching | None = None) -> dict[str, Expected]:
    """A table with the columns site, patients and event_rate."""
    request = Request(SITES_TABLE.variables, matching or Matching(), site="site", identify=False, counts=["patients"])
    scan = Scan(path, request, silent)
    complete(scan)
    for problem in scan.log.problems:
        if problem.kind == "missing-column":
            raise Refusal(f"{problem.cause} The table needs the columns site, patients and event_rate.")
    refuse_open(scan.log.problems)
    assert scan.site is not None
    names, sites = scan.site_names.names(()), {}
    for at in np.flatnonzero(~scan.dropped):
        site, patients, rate = names[scan.site[at]], scan.values["patients"][at], scan.values["event_rate"][at]
        if site in sites:
            raise Refusal(f"{path.name} lists {site!r} twice. Give each site one row.")
        if not patients.is_integer() or np.isnan(rate):
            raise Refusal(
                f"Row {scan.rows[at]} of {path.name} needs a whole number of patients and an event rate, "
                "such as 400 and 0.15."
            )
        sites[site] = Expected(int(patients), float(rate))
    return sites
