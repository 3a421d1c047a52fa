"""From a file to an extract, or a refusal that lists what is in the way."""

from pathlib import Path

from wardgate.progress import Progress, silent
from wardgate.reading.checking import check_data
from wardgate.reading.hashing import patient_hash_of
from wardgate.reading.matching import Matching
from wardgate.study.schema import Study
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal

__all__ = ["patient_hash_of", "read_by_site", "read_extract"]


def read_extract(path: Path, study: Study, *, matching: Matching | None = None, progress: Progress = silent) -> Extract:
    return check_data(path, study, matching, progress=progress, described=False).extract()


def read_by_site(
    path: Path, study: Study, site_column: str, *, matching: Matching | None = None, progress: Progress = silent
) -> dict[str, Extract]:
    if not site_column.strip():
        raise Refusal("Name the column that says which site each row belongs to.")
    return check_data(path, study, matching, site_column=site_column, progress=progress, described=False).by_site()
