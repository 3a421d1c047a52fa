"""A synthetic study with every method, to try Wardgate without any data."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from wardgate.demo.synthetic import SITE_COLUMN, as_csv, hospitals
from wardgate.progress import Progress, silent
from wardgate.rehearsal.folder import rehearse
from wardgate.rehearsal.network import Rehearsal
from wardgate.system.files import file_name, write_file


@dataclass(frozen=True)
class Sample:
    study: Path
    data: Path  # every site's rows, for a rehearsal
    site_column: str
    extracts: dict[str, Path]  # site → its own rows, for trying a live study


def write_sample(folder: Path) -> Sample:
    visits = hospitals()
    return Sample(
        study=write_file(folder / "synthetic-study.toml", (files(__name__) / "study.toml").read_bytes()),
        data=write_file(folder / "synthetic-visits.csv", as_csv([row for rows in visits.values() for row in rows])),
        site_column=SITE_COLUMN,
        extracts={
            site: write_file(folder / f"synthetic-visits-{file_name(site)}.csv", as_csv(rows))
            for site, rows in visits.items()
        },
    )


def run_demo(out: Path, *, progress: Progress = silent) -> Rehearsal:
    progress("Making up the synthetic hospitals", None)
    sample = write_sample(out / "sample")
    return rehearse(sample.study, sample.data, sample.site_column, out, progress=progress)
