"""Trying a study on one machine: the demo, and a rehearsal."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from wardgate.cli.data import Corrections, matching_options
from wardgate.cli.output import PATH, progress_bar, say, say_next

if TYPE_CHECKING:
    from wardgate.results import Results

plugin_option = click.option(
    "--plugin", type=(str, str), multiple=True, metavar="METHOD HASH", help="Approve an outside plugin."
)


@click.command()
@click.option("--out", type=PATH, default="wardgate-demo", show_default=True, help="The folder to write.")
def demo(out: Path) -> None:
    """Run a synthetic study with every method, and write its report."""
    from wardgate.demo import run_demo

    with progress_bar() as progress:
        run_demo(out, progress=progress)
    say_next(f"Open {out / 'report.html'}")


@click.command()
@click.argument("study", type=PATH)
@click.argument("data", type=PATH)
@click.option("--site-column", required=True, help="The column that says which site each row belongs to.")
@click.option("--out", type=PATH, required=True, help="The folder to write.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same results.")
@plugin_option
@matching_options
def rehearse(
    study: Path,
    data: Path,
    site_column: str,
    out: Path,
    seed: int,
    plugin: list[tuple[str, str]],
    corrections: Corrections,
) -> None:
    """Play a whole study on this machine, from a table that you already hold."""
    from wardgate.rehearsal import folder
    from wardgate.study.file import load_study

    matching = corrections.apply(None, load_study(study), data)
    with progress_bar() as progress:
        rehearsal = folder.rehearse(
            study, data, site_column, out, seed=seed, plugins=dict(plugin), matching=matching, progress=progress
        )
    show_outcome(rehearsal.results)
    say_next(f"Open {out / 'report.html'}")


def show_outcome(results: "Results") -> None:
    for name, analysis in results.analyses.items():
        done = (
            f"{len(analysis.contributors)} of {len(results.sites)} sites contributed; exchanges: {analysis.exchanges}"
        )
        say(f"{name}: {f'no result. {analysis.failure}' if analysis.failure else done}")


COMMANDS = (demo, rehearse)
