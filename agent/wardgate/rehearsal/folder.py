"""`wardgate rehearse`: from a study file and a table to a folder of results."""

import csv
import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.display.spreadsheet import as_text
from wardgate.methods.host import Host
from wardgate.progress import Progress, silent
from wardgate.reading.extract import read_by_site
from wardgate.reading.matching import Matching
from wardgate.reading.texts import bytes_of
from wardgate.rehearsal.network import Rehearsal, play
from wardgate.report.html import render_report
from wardgate.study.file import load_study
from wardgate.study.model_file import MODEL_SUFFIX
from wardgate.system.files import delete_file, file_name, write_file
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.errors import Refusal


def rehearse(
    study_file: Path,
    data: Path,
    site_column: str,
    out: Path,
    *,
    seed: int = 0,
    matching: Matching | None = None,
    plugins: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> Rehearsal:
    study = load_study(study_file)
    earlier = _earlier_output(out)
    with Host() as host:
        host.warm_up(study.methods(), list((plugins or {}).values()), to_run=study)
        read = partial(read_by_site, data, study, site_column, matching=matching, progress=progress)
        # No name here holds the extracts, so that their memory is freed once the cohorts are made.
        rehearsal = play(study, read(), seed=seed, plugins=plugins, host=host, progress=progress)
    progress("Writing the report", None)
    files = _files(rehearsal)
    for path in earlier:
        delete_file(path)
    for name, content in files.items():
        write_file(out / name, content)
    return rehearsal


def _earlier_output(out: Path) -> list[Path]:
    """An earlier rehearsal's files, which would pass for this one's if they stayed. Anyone else's are not touched."""
    if out.is_file():
        raise Refusal(f"{out} is a file. Give a folder for the results.")
    found = [*out.glob("released/*/*.json"), *out.glob(f"models/*{MODEL_SUFFIX}")]
    if found and not (out / "cohort.csv").exists():
        raise Refusal(f"{out} holds models or releases that no rehearsal wrote. Give another folder.")
    return found


def _files(rehearsal: Rehearsal) -> dict[str, bytes]:
    results = rehearsal.results
    files = {
        "cohort.csv": _cohort_table(rehearsal.cohorts),
        "report.html": render_report(results).encode(),
        "results.json": results.summary_json(),
    }
    for site, replies in rehearsal.sent.items():
        folder = f"released/{file_name(site, dots=True)}"
        files |= {f"{folder}/{number}.json": reply for number, reply in replies.items()}
    files |= {
        f"models/{file_name(n)}{MODEL_SUFFIX}": result.model for n, result in results.analyses.items() if result.model
    }
    for site, models in rehearsal.adapted_models.items():
        ending = f".{file_name(site, dots=True)}{MODEL_SUFFIX}"
        files |= {f"models/{file_name(n)}{ending}": model for n, model in models.items()}
    return files


def _cohort_table(cohorts: Mapping[str, Cohort]) -> bytes:
    parts = [(as_text(site), part, rows.position) for site, c in cohorts.items() for part, rows in c.parts.items()]
    row = np.concatenate([positions for _, _, positions in parts])
    owner = np.repeat(np.arange(len(parts)), [len(positions) for _, _, positions in parts])
    order, endings = np.argsort(row), pa.array([_csv_line("", site, part) for site, part, _ in parts])
    lines = pc.binary_join_element_wise(pa.array(row[order]).cast(pa.string()), endings.take(owner[order]), "")
    return _csv_line("row", "site", "part").encode() + bytes_of(lines)[0].tobytes()


def _csv_line(*cells: str) -> str:
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(cells)
    return line.getvalue()
