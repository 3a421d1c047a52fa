"""Combining the replies, with the questions that this can put to the coordinator."""

from collections.abc import Callable
from functools import partial

from wardgate.gui.kit.notices import Answers
from wardgate.gui.shell import Shell
from wardgate.gui.work import Handlers
from wardgate.rounds.combining import ExchangeOffered
from wardgate.rounds.coordinator import SitesLate, TotalsStopped


def combine(shell: Shell, study: str, step: Callable[..., object], amended: Callable[[], object] | None = None) -> None:
    """`step` advances or amends. Where it refuses for want of a choice, it is run again with the answer.

    An amendment gives `amended`, to call once it has been made. It cannot conclude early.
    """
    options: dict[str, bool] = {}

    def run(**answer: bool) -> None:
        options.update(answer)
        handlers: Handlers = {TotalsStopped: totals_stopped, SitesLate: sites_late, ExchangeOffered: exchange_offered}
        shell.work("Combining the replies", lambda: step(progress=shell.worker.progress, **options), done, handlers)

    def done(_: object) -> None:
        if amended:
            amended()
        shell.go.proceed(study)

    def sites_late(refusal: SitesLate) -> None:
        words = f"{refusal}\n\nA late site can still answer later tasks, and gets the results."
        shell.ask("Go on without the late sites?", words, {"Go on": lambda: run(without_late=True)})

    def totals_stopped(refusal: TotalsStopped) -> None:
        conclude = {} if amended else {"Conclude now": lambda: run(conclude_early=True)}
        answers: Answers = {"Go on without them": lambda: run(without_late=True), **conclude, "Wait": None}
        shell.ask("The totals cannot open yet", str(refusal).replace(" You can ", "\n\nYou can "), answers)

    def exchange_offered(refusal: ExchangeOffered) -> None:
        finish, go_on = partial(run, extra_exchange=False), partial(run, extra_exchange=True)
        shell.ask("One more exchange?", str(refusal), {"Finish it now": finish, "Ask for one more": go_on})

    run()
