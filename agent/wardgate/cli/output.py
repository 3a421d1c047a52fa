"""All that the command line prints. Text from a study, a bundle or a file is never markup or an escape code."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import click

from wardgate.progress import Progress
from wardgate.system.failures import has_terminal, show_dialog
from wardgate_gate.trust.disk import long_path


class _LongPath(click.Path):
    def convert(self, value: str | PathLike[str], param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(long_path(Path(value)), param, ctx)


PATH = _LongPath(path_type=Path)
_NARROWEST = 24  # a column is wrapped no further
# Control characters but the newline, and those that change the direction of text.
_UNSAFE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def one_line(text: object) -> str:
    return plain(text).replace("\n", " ")


def say(text: object = "") -> None:
    click.echo(plain(text))


def complain(text: str) -> None:
    if has_terminal():
        click.echo(plain(text), err=True)
    else:
        show_dialog(plain(text))


def heading(text: str) -> None:
    click.secho(f"\n{one_line(text)}", bold=True)


def say_next(text: str) -> None:
    say(f"Next: {text}")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A row with a single cell is a subheading. Every line is indented, so that none can pass for Wardgate's own."""
    texts = [[plain(cell) for cell in row] for row in (columns, *rows) if row]
    widths = _column_widths([row for row in texts if len(row) > 1])
    for row in texts:
        if len(row) == 1:
            say(f"  {one_line(row[0])}")
            continue
        cells = [_wrapped(cell, width) for cell, width in zip(row, widths, strict=False)]
        for parts in zip_longest(*cells, fillvalue=""):
            say("  " + "  ".join(part.ljust(width) for part, width in zip(parts, widths, strict=False)).rstrip())


def _column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    """The widest columns give way until the table fits the terminal."""
    columns = zip_longest(*rows, fillvalue="")
    widths = [max(1, *(len(line) for cell in column for line in cell.split("\n"))) for column in columns]
    room = max(shutil.get_terminal_size((120, 24)).columns, 100) - 2 * len(widths) - 1
    while sum(widths) > room and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    return widths


def _wrapped(cell: str, width: int) -> list[str]:
    return [part for line in cell.split("\n") for part in textwrap.wrap(line, width, break_long_words=False)]


@contextmanager
def progress_bar(*, quiet: bool = False) -> Iterator[Progress]:
    """A bar on a terminal. In a log, a line for each new stage, unless `quiet`."""
    if not sys.stderr.isatty():
        seen: set[str] = set()

        def log(doing: str, share: float | None) -> None:
            if not quiet and doing not in seen:
                seen.add(doing)
                complain(f"{one_line(doing)}...")

        yield log
        return

    from rich import progress
    from rich.console import Console

    text = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(
        text, progress.BarColumn(), progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda doing, share: bar.update(task, description=one_line(doing), total=1, completed=share or 0)
