"""What a study asks of a site, in plain words: the invitation, and the pack for an ethics board."""

from collections.abc import Mapping, Sequence
from typing import Any

from wardgate.display.blocks import Block, Table, Text
from wardgate.display.wording import KIND_WORDS, Variables, grouped, in_plain_words, label, listed, sentence
from wardgate.report import release_overview as opening
from wardgate.report.building import facts_table, paragraphs, table
from wardgate.report.page import Page, Section
from wardgate.report.protocol import design_blocks
from wardgate.rounds.messages import Agreement
from wardgate.study.limits import policy_notes
from wardgate.study.schema import Study
from wardgate.study.spelling import option_words
from wardgate_gate.findings import RULES
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.policy import Policy
from wardgate_gate.protection.blocks import COUNT_SD
from wardgate_gate.totals.lock import MIN_SITES
from wardgate_gate.words import counted

AT_A_GLANCE = "At a glance"
_MAX_ALIKE = 4


def invitation_page(
    agreement: Agreement,
    plans: Mapping[str, Plan],
    policy: Policy,
    *,
    coordinator: str,
    site: str = "",
    cautions: Sequence[str] = (),
) -> Page:
    """`plans` are those that the site computed itself, and `policy` is its own. `cautions` concern this site alone."""
    study, policy = agreement.study, policy.tightened(agreement.study.policy)
    training = agreement.roster.keys() - {coordinator, *study.sites.evaluate_only}
    has_totals = len(training) >= MIN_SITES and any(plan.totals() for plan in plans.values())
    unusual = [*(f"The study asks for a waiver. {words}" for words in study.waivers.in_words()), *policy_notes(study)]
    vouched = "The coordinator vouches for these fingerprints."
    roster = table("", ("Site", "Fingerprint"), agreement.roster.items(), vouched)
    sections = [
        Section(AT_A_GLANCE, opening.with_unusual(_overview(study, plans, policy, has_totals), [*unusual, *cautions])),
        Section("What is asked", _asked(agreement, plans, coordinator, site, has_totals)),
        Section("What could leave", _what_leaves(agreement, plans, has_totals)),
        Section("The rules", [_limits(policy)]),
        Section("Every setting", design_blocks(study)),
        Section("The sites", [roster, facts_table("", {"The study's hash": agreement.hash})]),
    ]
    facts = [
        ("Coordinator", coordinator),
        ("Sites", f"{len(agreement.roster):,}"),
        ("Exchanges", f"at most {_max_exchanges(plans)}{'; joining may add one' if has_totals else ''}"),
        ("Version", str(agreement.version)),
    ]
    return Page("Invitation", study.title, sections, lead=study.question, facts=facts)


def ethics_page(agreement: Agreement, plans: Mapping[str, Plan], policy: Policy, **options: Any) -> Page:
    """The invitation, whose arguments it takes, with what a board needs besides."""
    invitation = invitation_page(agreement, plans, policy, **options)
    study, policy = agreement.study, policy.tightened(agreement.study.policy)
    glance, asked, leaves, limits, *rest = invitation.sections
    stated = {"question": study.question, "protocol": study.protocol, "agreement": study.agreement}
    lacking = [name for name, value in (stated | {"retention date": study.retain_until}).items() if not value]
    gap = f"The study states no {listed(lacking, word='or')}. The coordinator can add that to the study file."
    before = Section("Before you submit this", [Text(text=gap, tone="problem")] if lacking else [])
    protection = Section("How patients are protected", [*_protection(policy), *limits.blocks, _rules()])
    not_covered = Section("What this does not protect against", paragraphs(_NOT_COVERED))
    sections = [before, glance, asked, leaves, protection, not_covered, *rest]
    return Page("For the ethics board", study.title, sections, study.question, invitation.facts, contents=True)


def _max_exchanges(plans: Mapping[str, Plan]) -> int:
    return max((plan.exchanges for plan in plans.values()), default=0)


def _overview(study: Study, plans: Mapping[str, Plan], policy: Policy, has_totals: bool) -> Table:
    slots = [slot for plan in plans.values() for slot in plan.slots.values()]
    masked = [in_plain_words(slot.kind) for slot in slots if slot.total and has_totals]
    readable = [*(in_plain_words(slot.kind) for slot in slots if not (slot.total and has_totals)), KIND_WORDS["flow"]]
    needed = [label(name, study.gate_variables()) for name, spec in study.variables.items() if not spec.inputs]
    noise = opening.noise_words(COUNT_SD, {in_plain_words(slot.kind) for slot in slots})
    if study.waivers.exact_by_site:
        noise = f"The waiver lifts it where groups are large enough. Elsewhere: {noise}"
    leaves_masked = f"Nothing. Totals need a method that has them, and {MIN_SITES} sites besides the coordinator's."
    could_open = ""
    if has_totals:
        leaves_masked = (
            f"{_each_once(masked)}. They look random, and can be read only once added up over {policy.fewest_members} "
            "or more sites. If fewer join, they leave readable, with noise."
        )
        k = min(policy.k, study.waivers.k or policy.k)
        could_open = f"Only the total: exactly where each group behind it has {k} patients, and otherwise with noise."
    analyses, extract = counted(len(plans), "analysis", "analyses"), counted(len(needed), "variable")
    who_reads = "The coordinator reads these under the site's name, and the results can show them to every site."
    smallest = f"A readable figure rests on at least {policy.k} patients, and there is no count below {policy.k}."
    facts = {
        "Asks for": f"{analyses}, on an extract of {extract}: {listed(needed, 12)}.",
        opening.READABLE: f"{_each_once(readable)}. {who_reads}",
        opening.MASKED: leaves_masked,
        "What could open": could_open,
        opening.NEVER: opening.never_leaves(study.patient or ""),
        opening.SMALLEST: smallest,
        opening.NOISE: noise,
    }
    return facts_table("", facts)


def _each_once(kinds: Sequence[str]) -> str:
    return sentence("; ".join(dict.fromkeys(kinds)))


def _asked(agreement: Agreement, plans: Mapping[str, Plan], coordinator: str, site: str, totals: bool) -> list[Block]:
    study, exchanges = agreement.study, _max_exchanges(plans)
    identifier = " The extract needs a code for each patient, which never leaves the site." if study.patient else ""
    keep = f"until {study.retain_until.isoformat()}" if study.retain_until else "until the site deletes it"
    texts = [
        f"{coordinator} asks {counted(len(agreement.roster), 'site')} to run "
        f"{counted(len(plans), 'analysis', 'analyses')}, each on its own patients.{identifier}",
        f"It takes at most {counted(exchanges, 'exchange')}. In each, the site runs the task, a reviewer approves the "
        "reply, and one signed, encrypted file goes to the coordinator. No patient's row leaves.",
        "Every site on the roster sees the results, which can show each site's readable figures under its name, and "
        "the tasks, which can carry models fitted at other sites. A site that is too small for figures of its own "
        "still gets the results and models.",
        "A site may decline, hold an item back or withdraw. What it has released cannot be recalled. "
        f"Its cohort stays on its own computer, encrypted, {keep}. Any change to the study must be accepted again.",
    ]
    if totals:
        texts.insert(
            2,
            "A site of any size joins the network's totals with its first reply, once it has confirmed the roster "
            "code. Joining may add an exchange, and steps are taken again if the members change. The totals then need "
            "every member's reply to each exchange.",
        )
    if site in study.sites.evaluate_only:
        texts.insert(1, f"{site} is asked only to evaluate the models. Its patients are used in no fit.")
    return paragraphs(texts)


def _what_leaves(agreement: Agreement, plans: Mapping[str, Plan], has_totals: bool) -> list[Block]:
    variables = agreement.design.variables
    text = (
        "This is the most that can leave: the gate blocks anything else. Each reply also gives the site's flow of "
        "patients, with noise."
    )
    blocks: list[Block] = [Text(text=text)]
    for name, plan in plans.items():
        alike = grouped(
            ((_when(slot, plan), slot.total and has_totals, in_plain_words(slot.kind)), slot)
            for slot in plan.slots.values()
        )
        rows: list[tuple[str, ...]] = []
        for (when, masked, kind), slots in alike.items():
            how = "Masked" if masked else "Readable"
            if len(slots) > _MAX_ALIKE:
                rows.append((when, f"{sentence(kind)}, in {len(slots):,} items", how, _about(slots, variables)))
            else:
                rows += [(when, sentence(slot.purpose), how, _about([slot], variables)) for slot in slots]
        title = f"{name}: {agreement.methods[name].title}, in at most {counted(plan.exchanges, 'exchange')}"
        blocks.append(table(title, ("Exchange", "What", "How", "About"), rows))
    return blocks


def _about(slots: Sequence[Slot], variables: Variables) -> str:
    used = dict.fromkeys(name for slot in slots for name in slot.variables)
    if len(used) == len(variables) and len(used) > 3:
        return "every variable"
    return listed(label(name, variables) for name in used)


def _when(slot: Slot, plan: Plan) -> str:
    numbers: Sequence[int] = range(1, plan.exchanges + 1) if slot.exchanges is None else sorted(set(slot.exchanges))
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return listed(map(str, numbers)) or "never"


def _limits(policy: Policy) -> Table:
    limits = {Policy.model_fields[name].description or name: option_words(value) for name, value in policy}
    note = "Each is the stricter of the site's policy and the study's. A study cannot loosen a site's policy."
    return facts_table("Limits", limits, note)


def _protection(policy: Policy) -> list[Block]:
    texts = (
        "A gate at each site works out every figure itself, and a reviewer approves the reply. A figure that names the "
        f"site has noise that covers one patient, and rests on at least {policy.k} patients. No patient is recoded or "
        "dropped to meet a rule.",
        f"Exact figures exist only as totals over {policy.fewest_members} or more sites. Each site masks its sums, and "
        "the masks cancel only when all are added. Cryptography keeps an exact total closed unless the network has "
        "enough patients in each group behind it.",
        "Each later release on the same patients gets more noise, and only the first is exact in totals. A reviewer "
        "may release a held item only with a written reason. Nobody can release a blocked one, or a patient's row.",
        "Files travel signed and encrypted, and the app opens no network connection. Each site keeps a signed "
        "ledger of every acceptance, verdict, approval and release, which an auditor can verify.",
    )
    return paragraphs(texts)


def _rules() -> Table:
    stopping = sorted((rule for rule in RULES.values() if rule.verdict != "passes"), key=lambda rule: rule.verdict)
    rows: list[tuple[str, ...]] = []
    for verdict, rules in grouped((rule.verdict, rule) for rule in stopping).items():
        rows += [(sentence(verdict),), *((rule.name, rule.reason) for rule in rules)]
    return table("When an item does not pass", ("Rule", "It applies when"), rows)


_NOT_COVERED = (
    "This is not differential privacy. Many noisy figures together shift a guess about a patient further than one "
    "does. For a fitted model the gate limits its size, the patients behind each term and gross memorisation.",
    "A member can take its own part from a total. One that colludes with the coordinator can open a total of few "
    "patients, though not another site's mask. Exact totals of related variables can differ by a few patients, in no "
    "named hospital.",
    "A method from outside Wardgate runs with the user's own access to files. The gate cannot stop a malicious one, "
    "so a site approves each by its hash before it is loaded.",
)
