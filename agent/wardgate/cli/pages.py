"""A page on the terminal, or in a file."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wardgate.cli.output import PATH, heading, one_line, say, table

if TYPE_CHECKING:
    from wardgate.display.blocks import Block
    from wardgate.report.page import Page

page_option = click.option("--out", type=PATH, metavar="FILE.html", help="Write it as a page to print, with figures.")


def show_page(page: "Page", out: Path | None = None) -> None:
    if not out:
        heading(f"{page.kind}: {page.title}")
        show_blocks(page.blocks())
        say()
        return
    from wardgate.papers import write_page

    say(f"Wrote {write_page(page, out)}.")


def show_blocks(blocks: Iterable["Block"]) -> None:
    for block in blocks:
        if block.kind == "figure":
            _paragraph(f"(Figure: {block.title}. Use --out to see it.)")
        elif block.kind == "table":
            if block.title:
                _paragraph(f"{block.title}:")
            table(block.columns, block.rows)
            for note in block.notes:
                _paragraph(note)
        elif block.tone == "heading":
            heading(block.text)
        else:
            _paragraph(f"Problem: {block.text}" if block.tone == "problem" else block.text)


def _paragraph(text: str) -> None:
    """Indented, so that no study's text can pass for a line of Wardgate's own."""
    say(textwrap.fill(one_line(text), 110, initial_indent="  ", subsequent_indent="  ", break_long_words=False))
