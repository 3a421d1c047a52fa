"""Combining the replies, with the questions that this can put to the coordinator."""

from collections.abc import Callable

from wardgate.gui.kit.notices import Answers
from wardgate.gui.shell import Shell
from wardgate.gui.work import Handlers
from wardgate.rounds.combining import ExchangeOffered
from wardgate.rounds.coordinator import SitesLate, TotalsStopped


def combine(
    shell: Shell,
    study: str,
    step: Callable[..., object],
    then: Callable[[], object] | None = None,
    *,
    may_conclude: bool = False,
) -> None:
    """`step` advances or amends. Where it refuses for want of a choice, it is run again with the answer."""
    options: dict[str, bool] = {}

    def run(**answer: bool) -> None:
        options.update(answer)
        handlers: Handlers = {TotalsStopped: totals_stopped, SitesLate: sites_late, ExchangeOffered: exchange_offered}
        shell.work("Combining the replies", lambda: step(progress=shell.worker.progress, **options), done, handlers)

    def done(_: object) -> None:
        if then:
            then()
        shell.go.proceed(study)

    def sites_late(refusal: SitesLate) -> None:
        words = f"{refusal} They can answer any later task, and still get the results."
        shell.ask("Go on without the late sites?", words, {"Go on": lambda: run(without_late=True)})

    def totals_stopped(refusal: TotalsStopped) -> None:
        conclude = {"Conclude now": lambda: run(conclude_early=True)} if may_conclude else {}
        answers: Answers = {"Go on without them": lambda: run(without_late=True), **conclude, "Wait": None}
        shell.ask("The totals cannot open yet", str(refusal).replace(" You can ", "\n\nYou can "), answers)

    def exchange_offered(refusal: ExchangeOffered) -> None:
        answers: Answers = {
            "Finish it now": lambda: run(extra_exchange=False),
            "Ask for one more": lambda: run(extra_exchange=True),
        }
        shell.ask("One more exchange?", str(refusal), answers)

    run()
