"""The network's totals at the coordinator: from the sites' replies to what a method combines."""

from collections.abc import Mapping

from wardgate.methods.contract import Replies
from wardgate_gate.errors import Refusal
from wardgate_gate.findings import reason_for
from wardgate_gate.plan import Plan
from wardgate_gate.protection.by_site import add_up
from wardgate_gate.release.membership import NOT_A_MEMBER
from wardgate_gate.release.reply import AnalysisReply, HomeOutput, MaskedOutput
from wardgate_gate.statistics.base import SumsOutput
from wardgate_gate.totals.members import Members
from wardgate_gate.totals.opening import DoesNotAddUp, open_total


def gather(plan: Plan, step: int, members: Members | None, answers: Mapping[str, AnalysisReply]) -> Replies:
    """Raises `DoesNotAddUp` where a total that the method needs lacks a member's part."""
    replies = Replies({site: _readable(answer) for site, answer in sorted(answers.items())})
    for slot in plan.totals(step):
        if members:
            _open(replies, slot, members, answers, required=plan.slots[slot].required)
        else:
            _add_by_site(replies, slot)
    return replies


def _readable(answer: AnalysisReply) -> AnalysisReply:
    outputs = {
        slot: output for slot, output in answer.outputs.items() if not isinstance(output, MaskedOutput | HomeOutput)
    }
    return answer.model_copy(update={"outputs": outputs})


def _why_absent(answers: Mapping[str, AnalysisReply], slot: str) -> list[str]:
    return [rule for answer in answers.values() if (rule := answer.withheld.get(slot) or answer.sits_out)]


def _open(replies: Replies, slot: str, members: Members, answers: Mapping[str, AnalysisReply], required: bool) -> None:
    covered = {site: answers[site] for site in members.covered if site in answers}
    sent = {
        site: output
        for site, answer in covered.items()
        if isinstance(output := answer.outputs.get(slot), HomeOutput if site == members.home else MaskedOutput)
    }
    rules = _why_absent(covered, slot)
    if lacking := [site for site in members.covered if site not in sent]:
        is_silent = len(covered) < len(members.covered)
        if NOT_A_MEMBER.name in rules or (sent and (required or is_silent)) or not covered:
            raise DoesNotAddUp(lacking)
        replies.absent[slot] = reason_for(rules[0]) if rules else "the method drafted nothing for it"
        return
    parts = {site: output.sums for site, output in sent.items() if isinstance(output, MaskedOutput)}
    home, template = sent.get(members.home), sent[members.names[0]].of
    figures = open_total(members, parts, home.sums if isinstance(home, HomeOutput) else None)
    if figures is None:
        replies.absent[slot] = f"the members have too few patients between them: any total needs {2 * members.k}"
    elif isinstance(template, SumsOutput):
        replies.totals[slot], replies.covered[slot] = template.replace(figures=figures), members.covered


def _add_by_site(replies: Replies, slot: str) -> None:
    sent = {
        site: output for site, reply in replies.items() if isinstance(output := reply.outputs.get(slot), SumsOutput)
    }
    if not sent:
        rules = _why_absent(replies, slot)
        replies.absent[slot] = f"at every site, {reason_for(rules[0])}" if rules else "no site sent it"
        return
    try:
        figures = add_up([output.figures for output in sent.values()])
    except ValueError:
        raise Refusal(f"The sites sent different sums for {slot}. Check that they run the same version.") from None
    replies.totals[slot], replies.covered[slot] = next(iter(sent.values())).replace(figures=figures), tuple(sent)
