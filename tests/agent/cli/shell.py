"""The command line as a person uses it, in this process."""

import io
import re
import shlex
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from tests.agent.rounds.consortium import PASSPHRASE
from wardgate.cli import run


@dataclass
class Said:
    status: int
    out: str
    err: str

    def find(self, pattern):
        return re.findall(pattern, self.out)[-1]

    @property
    def code(self):
        return self.find(r"wardgate (?:accept|approve) ([0-9A-F-]{14})")

    @property
    def fingerprint(self):
        return self.find(r"(?:[0-9A-F]{4}-){9}[0-9A-F]{4}")


def type_in(folder, line, *, status=0, person=None, typed="y\n", **variables):
    out, err = io.StringIO(), io.StringIO()
    variables = {
        "workspace": folder,
        "passphrase": PASSPHRASE,
        "new_passphrase": PASSPHRASE,
        "person": person,
    } | variables
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr("sys.stdin", io.StringIO(typed))
        for name, value in variables.items():
            patch.setenv(f"WARDGATE_{name.upper()}", str(value or ""))
        said = Said(run(shlex.split(line)[1:]), out.getvalue(), err.getvalue())
    assert said.status == status, said
    return said
