"""One analysis at the coordinator, from one step to the next."""

from collections.abc import Mapping

from wardgate.methods.approved import Methods
from wardgate.methods.contract import Replies
from wardgate.methods.host import MethodError
from wardgate.methods.messages import Asked, Combined
from wardgate.rounds.messages import Agreement
from wardgate.rounds.study_state import AnalysisState, StudyState
from wardgate_gate.errors import Refusal
from wardgate_gate.release.reply import AnalysisReply, Reply


class ExchangeOffered(Refusal):
    """An analysis could stop now, or gain from one more exchange. The coordinator chooses."""


def start(methods: Methods, agreement: Agreement, name: str) -> AnalysisState:
    return AnalysisState().asking(
        methods.call(agreement.study.analyses[name].method, Asked, "start", agreement.setting(name))
    )


def answers_to(name: str, analysis: AnalysisState, replies: Mapping[str, Reply]) -> dict[str, AnalysisReply]:
    contents = {site: reply.content for site, reply in replies.items() if analysis.asks(site)}
    return {site: content.unshared(name) for site, content in contents.items() if name in content.analyses}


def combine(
    methods: Methods,
    course: StudyState,
    name: str,
    analysis: AnalysisState,
    replies: Replies,
    members: tuple[str, ...],
    extra_exchange: bool | None,
) -> AnalysisState:
    agreement = course.agreement
    method = agreement.study.analyses[name].method
    agreement.require_method(name, methods.describe(method).version)
    analysis = analysis.heard(replies, course.exchange)
    try:
        combined = methods.call(method, Combined, "combine", agreement.setting(name, members), analysis.state, replies)
    except MethodError as error:
        if error.details:  # a fault, not a conclusion: keep the replies for a mended method
            remedy = "The replies are kept. Update the method, set aside a site whose reply is at fault, or amend."
            raise MethodError(f"{error} {remedy}", error.details) from None
        return analysis.replace(ask=None, failure=str(error))
    may_ask = analysis.step < agreement.methods[name].exchanges
    if combined.ask and combined.finished and may_ask and extra_exchange is None:
        raise ExchangeOffered(f"{name}: {combined.why_ask} Choose whether to ask for one more exchange.")
    if combined.ask and may_ask and (extra_exchange or not combined.finished):
        return analysis.asking(combined.ask.replace(provisional=combined.finished or combined.ask.provisional))
    failure = "" if combined.finished else "The method needed more exchanges than the sites accepted."
    return analysis.replace(ask=None, finished=combined.finished, failure=failure)
