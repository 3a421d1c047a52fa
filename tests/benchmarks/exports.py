"""Rehearse a study on its table in every saved form, and compare each results.json with the clean file's.

python -m tests.benchmarks.exports STUDY DATA SITE_COLUMN
"""

import sys
import tempfile
from pathlib import Path

from tests.support.exports import FORMS, texts_of
from wardgate.methods.host import Host
from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import play
from wardgate.study.file import load_study


def main(study_file, data, site_column):
    study, table = load_study(Path(study_file)), texts_of(data)
    with tempfile.TemporaryDirectory() as folder, Host() as host:

        def results(path):
            return play(study, read_by_site(path, study, site_column), host=host, compare=False).results.summary()

        clean, same = results(Path(data)), 0
        for name, save in FORMS.items():
            save(table, Path(folder, name))
            agrees = results(Path(folder, name)) == clean
            same += agrees
            print(name, "same" if agrees else "DIFFERENT", flush=True)
    print(f"{same} of {len(FORMS)} forms give the same results")


if __name__ == "__main__":
    main(*sys.argv[1:])
