"""The coordinator's record of each site, and the checks on what a site sends."""

import re

from wardgate.rounds.messages import Late, Stale, payload_of, unusable
from wardgate.rounds.party import Party
from wardgate.rounds.stages import SiteLine
from wardgate.rounds.study_state import SiteState, Standing, StudyState
from wardgate.study.design import suggestion
from wardgate_gate.errors import Refusal
from wardgate_gate.plan import Slot
from wardgate_gate.release.format_1 import Format1Output
from wardgate_gate.release.reply import Content, HomeOutput, MaskedOutput, Notice, Reply, Sent
from wardgate_gate.statistics.base import SumsOutput
from wardgate_gate.totals.members import Joining
from wardgate_gate.trust.bundle import Opened, short_code
from wardgate_gate.trust.ledger import now

_AFTER_NOTICE: dict[str, Standing] = {"declines": "declined", "withdraws": "withdrew", "has no data": "has no data"}
_MAX_STATED_REPEAT = 1000
_RESTORED = (
    "The bundle from {site} answers a task that this workspace has no record of: it was restored from an older backup. "
    "Restore a newer one, or import again the very replies that were used since exchange {exchange} (sites can export "
    "them again), advancing after each exchange."
)


class SiteStates:
    def __init__(self, workspace: Party, study: str) -> None:
        self._workspace, self._store, self._study = workspace, workspace.store, study
        self._last_reply: dict[str, tuple[bytes | None, Reply | None]] = {}  # with its stamp

    def get(self, site: str) -> SiteState:
        return self._store.load(SiteState, f"seat/{self._study}", site) or SiteState()

    def put(self, site: str, site_state: SiteState) -> None:
        self._store.save(f"seat/{self._study}", site, site_state)

    def all(self, course: StudyState) -> dict[str, SiteState]:
        return {site: self.get(site) for site in course.agreement.roster}

    def reply(self, exchange: int, site: str) -> Reply | None:
        """Each site's last is kept, since parsing hundreds of replies takes as long as combining them."""
        kind, key = f"reply/{self._study}", f"{exchange}/{site}"
        stamp = self._store.stamp(kind, key)
        if site not in self._last_reply or self._last_reply[site][0] != stamp:
            self._last_reply[site] = stamp, self._store.load(Reply, kind, key)
        return self._last_reply[site][1]

    def take(self, course: StudyState, opened: Opened) -> None:
        """Import a verified reply or notice, inside the workspace's transaction."""
        site = opened.sender.name
        if site not in course.agreement.roster:
            raise Refusal(f"{site} is not on this study's roster. To let it join, amend the study.")
        site_state = self.get(site)
        if opened.header.kind == "notice":
            notice = payload_of(opened, Notice)
            outdated = notice.says == "has no data" and (
                site_state.has_left or opened.header.exchange <= site_state.latest
            )
            if outdated or opened.header.exchange < site_state.joined:
                raise Stale(f"The notice from {site} is stale: things have changed since. Ignore it.")
            # A workspace that was copied back can have forgotten its masked sums.
            abstention = b"" if site_state.joining and site_state.joining.masked_under else notice.abstention
            site_state, head = (
                site_state.replace(standing=_AFTER_NOTICE[notice.says], abstention=abstention),
                notice.ledger,
            )
        else:
            reply = payload_of(opened, Reply)
            earlier = site_state.latest == opened.header.exchange and self.reply(site_state.latest, site)
            if earlier and earlier.content.hash == reply.content.hash:
                return
            _require_wanted(course, site_state, opened)
            if reply.format != course.format:
                raise unusable(opened, "comes from another version of the gate")
            if fault := _misfit(course, site, reply.content):
                raise unusable(opened, f"does not fit the study's plan: {fault}")
            kind, key = f"reply/{self._study}", f"{course.exchange}/{site}"
            self._store.put(kind, key, opened.payload)
            self._last_reply[site] = self._store.stamp(kind, key), reply
            account, head = reply.content.cohort or site_state.account, reply.ledger
            site_state = site_state.replace(standing="active", latest=course.exchange, account=account)
            site_state = self._with_joining(site, site_state, reply.content)
        self.put(site, site_state.replace(study_hash=opened.header.study_hash, reference=opened.reference, heard=now()))
        self._workspace.contacts.note_head(site, head)

    def _with_joining(self, site: str, site_state: SiteState, content: Content) -> SiteState:
        joining, commitment = content.joining, content.commitment or site_state.commitment
        if commitment != site_state.commitment:
            site_state = site_state.replace(commitment=commitment, corrected=bool(site_state.used), dealt_to=())
        if joining and joining.seals:
            self._store.save(f"seals/{self._study}", site, joining)
            site_state = site_state.replace(dealt_to=tuple(joining.seals))
        return site_state.replace(joining=joining and joining.replace(seals={}), abstention=b"")

    def seals(self, dealer: str) -> dict[str, bytes]:
        joining = self._store.load(Joining, f"seals/{self._study}", dealer)
        return joining.seals if joining else {}

    def set_aside(self, course: StudyState, site: str, aside: bool) -> None:
        if site not in course.agreement.roster:
            raise Refusal(f"{site!r} is not on this study's roster. {suggestion(site, course.agreement.roster)}")
        if (site_state := self.get(site)).has_left:
            raise Refusal(f"{site} has left the study. To invite it again, amend the study and add it.")
        self.put(site, site_state.replace(standing="set aside" if aside else "active"))

    def board(self, course: StudyState) -> list[SiteLine]:
        asked = set(course.asked())
        return [_line(course, site, site_state, site in asked) for site, site_state in self.all(course).items()]


def _line(course: StudyState, site: str, site_state: SiteState, asked: bool) -> SiteLine:
    answered = site_state.answered(course.exchange)
    line = SiteLine(
        site=site,
        state="replied" if answered else "not asked",
        since=site_state.heard,
        code=short_code(site_state.reference),
        in_totals=site in course.covered,
        replied=(*site_state.used, course.exchange) if answered else site_state.used,
    )
    if site_state.standing != "active":
        return line.replace(state=site_state.standing)
    if asked and not answered:
        oldest = next(
            exchange for exchange in course.tasks if exchange > site_state.latest and exchange >= site_state.joined
        )
        return line.replace(state="owes a reply", since=course.made[oldest])
    return line


def _require_wanted(course: StudyState, site_state: SiteState, opened: Opened) -> None:
    header, site = opened.header, opened.sender.name
    if site_state.has_left:
        raise Stale(f"{site} has left the study, so its reply is not used. To invite it again, amend the study.")
    if header.exchange < course.exchange:
        raise (Late if site_state.latest < header.exchange else Stale)(
            f"The reply from {site} is stale: the study is past exchange {header.exchange}. Send {site} the newest "
            "bundle. To include it in an analysis that has finished, amend the study and start that analysis again."
        )
    if (header.exchange, header.study_hash, header.answers) != (course.exchange, course.agreement.hash, course.task):
        message = _RESTORED.format(site=site, exchange=min(course.exchange, max(header.exchange - 1, 1)))
        if header.exchange == course.exchange:
            message += f" If you have made another task since, ask again after exchange {header.exchange}."
        raise Refusal(message)
    if site_state.answered(course.exchange):
        raise Refusal(
            f"{site} already sent a different reply to exchange {header.exchange}, and the first one stands. "
            f"To use this one instead, set {site} aside and import it again."
        )


def _misfit(course: StudyState, site: str, content: Content) -> str:
    """Why a method could not rely on this reply, or nothing."""
    asked = {name for name, track in course.tracks.items() if track.asks(site)}
    if content.joining and not re.fullmatch("[0-9a-f]{64}", content.commitment):
        return "it offers to join without a commitment"
    if content.joining and max(content.joining.repeat, content.joining.repeat_with_others) > _MAX_STATED_REPEAT:
        return "it claims more earlier releases than a site can have"
    if strays := content.analyses.keys() ^ asked:
        return f"it {'does not answer' if min(strays) in asked else 'was not asked for'} {min(strays)}"
    for name in content.analyses:
        try:
            answer = content.unshared(name)
        except KeyError:
            return f"{name} refers to an output that is not there"
        slots, step = course.plans[name].slots, course.tracks[name].step
        if answer.sits_out and answer.outputs:
            return f"it both sits out of {name} and answers it"
        if unknown := {*answer.outputs, *answer.withheld} - slots.keys():
            return f"{name} has no slot called {min(unknown)}"
        for slot, output in answer.outputs.items():
            if isinstance(output, SumsOutput) and not output.figures.names:
                return f"{name}/{slot} holds no figures"
            if isinstance(output, Format1Output) != (course.format == 1) or not _fits(output, slots[slot], step):
                return f"{name}/{slot} is not of the kind, variables, shape or exchange that was agreed"
    return ""


def _fits(output: Sent, slot: Slot, step: int) -> bool:
    if isinstance(output, MaskedOutput | HomeOutput):
        return slot.total and _fits(output.of, slot, step)
    named = {getattr(output, field, None) for field in ("variable", "by", "outcome")} - {None}
    named |= set(getattr(output, "variables", ()))
    has_shape = getattr(output, "shape", slot.shape) == slot.shape
    return (
        getattr(output, "kind", None) == slot.kind and slot.is_open(step) and named <= set(slot.variables) and has_shape
    )
