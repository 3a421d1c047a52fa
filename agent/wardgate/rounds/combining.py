"""One analysis at the coordinator, from one exchange to the next."""

from collections.abc import Mapping

from wardgate.methods.approved import Methods
from wardgate.methods.host import MethodError
from wardgate.methods.messages import Asked, Combined
from wardgate.rounds.course import Course, Track
from wardgate.rounds.messages import Agreement
from wardgate_gate.errors import Refusal
from wardgate_gate.release.reply import Reply


class ExchangeOffered(Refusal):
    """An analysis could stop now, or gain from one more exchange. The coordinator chooses."""


def start(methods: Methods, agreement: Agreement, name: str) -> Track:
    return Track().asking(methods.call(agreement.study.analyses[name].method, Asked, "start", agreement.setting(name)))


def combine(
    methods: Methods, course: Course, name: str, replies: Mapping[str, Reply], extra_exchange: bool | None
) -> Track:
    track, agreement = course.tracks[name], course.agreement
    method = agreement.study.analyses[name].method
    agreement.require_method(name, methods.describe(method).version)
    answers = {site: reply.content.unshared(name) for site, reply in replies.items() if track.asks(site)}
    track = track.heard(answers, course.exchange)
    try:
        combined = methods.call(method, Combined, "combine", agreement.setting(name), track.state, answers)
    except MethodError as error:
        if error.details:  # a fault, not a conclusion: keep the replies for a mended method
            remedy = "The replies are kept. Update the method, set aside a site whose reply is at fault, or amend."
            raise MethodError(f"{error} {remedy}", error.details) from None
        return track.replace(ask=None, failure=str(error))
    may_ask = track.step < agreement.methods[name].exchanges
    if combined.ask and combined.finished and may_ask and extra_exchange is None:
        raise ExchangeOffered(f"{name}: {combined.why_ask} Choose whether to ask for one more exchange.")
    if combined.ask and may_ask and (extra_exchange or not combined.finished):
        return track.asking(combined.ask)
    failure = "" if combined.finished else "The method needed more exchanges than the sites accepted."
    return track.replace(ask=None, finished=combined.finished, failure=failure)
