"""What a study asks of a site, in plain words: the invitation, and the pack for an ethics board."""

from collections.abc import Mapping, Sequence

from wardgate.blocks import Block, Table, Text
from wardgate.report.page import Page, Section
from wardgate.report.protocol import design_blocks, facts_table
from wardgate.report.wording import KINDS, grouped, listed, sentence
from wardgate.rounds.messages import Agreement
from wardgate_gate.findings import RULES
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.policy import Policy
from wardgate_gate.words import counted

_MOST_ALIKE = 4


def invitation_page(
    agreement: Agreement, plans: Mapping[str, Plan], policy: Policy, *, coordinator: str, site: str = ""
) -> Page:
    """`plans` are those that the site computed itself, and `policy` is its own."""
    study, policy = agreement.study, policy.tightened(agreement.study.policy)
    sections = [
        Section("What is asked", _asked(agreement, plans, coordinator, site)),
        Section("What would leave", _what_leaves(agreement, plans, policy)),
        Section("The rules", [_limits(policy)]),
        Section("The study", design_blocks(study)),
        Section("The sites", [_roster(agreement)]),
    ]
    facts = [("Coordinator", coordinator), ("Version", str(agreement.version)), ("Study hash", agreement.hash)]
    return Page("Invitation", study.title, sections, lead=study.question, facts=facts)


def ethics_page(
    agreement: Agreement, plans: Mapping[str, Plan], policy: Policy, *, coordinator: str, site: str = ""
) -> Page:
    """The invitation, with what a board needs besides."""
    invitation = invitation_page(agreement, plans, policy, coordinator=coordinator, site=site)
    study, policy = agreement.study, policy.tightened(agreement.study.policy)
    asked, leaves, limits, *rest = invitation.sections
    stated = {"question": study.question, "protocol": study.protocol, "agreement": study.agreement}
    lacking = [name for name, value in (stated | {"retention date": study.retain_until}).items() if not value]
    gap = f"The study states no {listed(lacking, word='or')}. The coordinator can add that to the study file."
    sections = [
        Section("Before you submit this", [Text(text=gap, tone="problem")] if lacking else []),
        asked,
        leaves,
        Section("How patients are protected", [*_protection(policy), *limits.blocks, _rules()]),
        Section("What this does not protect against", [Text(text=text) for text in _NOT_COVERED]),
        *rest,
    ]
    return Page("For the ethics board", study.title, sections, study.question, invitation.facts, contents=True)


def _asked(agreement: Agreement, plans: Mapping[str, Plan], coordinator: str, site: str) -> list[Block]:
    study, exchanges = agreement.study, max((plan.exchanges for plan in plans.values()), default=0)
    needed = [name for name, spec in study.variables.items() if not spec.inputs]
    identifier = " It also needs a code for each patient, which never leaves the site." if study.patient else ""
    keep = f"until {study.retain_until.isoformat()}" if study.retain_until else "until the site deletes it"
    texts = [
        f"{coordinator} asks {counted(len(agreement.roster), 'site')} to run "
        f"{counted(len(plans), 'analysis', 'analyses')}, each on its own patients. A site needs an extract of "
        f"{counted(len(needed), 'variable')}: {listed(needed, 12)}.{identifier}",
        f"It takes at most {counted(exchanges, 'exchange')}. In each, the site runs the task, a reviewer approves the "
        "summaries, and one signed, encrypted file goes to the coordinator. No patient's row leaves.",
        "Every site on the roster sees the results, which can show each site's summaries under its name, and the "
        "tasks, which can carry models fitted at other sites. A site that is too small to contribute still gets the "
        "results and models.",
        "A site may decline, hold an analysis back or withdraw. What it has released cannot be recalled. "
        f"Its cohort stays on its own computer, encrypted, {keep}. Any change to the study must be accepted again.",
    ]
    if site in study.sites.evaluate_only:
        texts.insert(1, f"{site} is asked only to evaluate the models. Its patients are used in no fit.")
    return [Text(text=text) for text in texts]


def _what_leaves(agreement: Agreement, plans: Mapping[str, Plan], policy: Policy) -> list[Block]:
    blocks: list[Block] = [
        Text(
            text="This is the most that can leave: the gate blocks anything else. With it go the cohort's size and "
            f"what was merged or left out, to the nearest ten patients and with no count below {policy.k}."
        )
    ]
    for name, plan in plans.items():
        alike = grouped(((_when(slot, plan), slot.kind), slot) for slot in plan.slots.values())
        rows: list[tuple[str, ...]] = []
        for (when, kind), slots in alike.items():
            for some in [slots] if len(slots) > _MOST_ALIKE else [[slot] for slot in slots]:
                more = f", and {len(some) - 1:,} more of this kind" if len(some) > 1 else ""
                used = dict.fromkeys(variable for slot in some for variable in slot.variables)
                about = "every variable" if len(used) == len(agreement.design.variables) > 3 else listed(used)
                rows.append((when, sentence(some[0].purpose) + more, sentence(KINDS.get(kind, kind)), about))
        title = f"{name}: {agreement.methods[name].title}, in at most {counted(plan.exchanges, 'exchange')}"
        blocks.append(Table(title=title, columns=("Exchange", "What", "In the form of", "About"), rows=tuple(rows)))
    return blocks


def _when(slot: Slot, plan: Plan) -> str:
    numbers: Sequence[int] = range(1, plan.exchanges + 1) if slot.exchanges is None else sorted(set(slot.exchanges))
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]} to {numbers[-1]}"
    return listed(map(str, numbers)) or "never"


def _limits(policy: Policy) -> Table:
    limits = {
        field.description or name: ("yes" if value else "no")
        if isinstance(value := getattr(policy, name), bool)
        else f"{value}"
        for name, field in Policy.model_fields.items()
    }
    note = "Each is the stricter of the site's policy and the study's. A study cannot loosen a site's policy."
    return facts_table("Limits", limits).replace(notes=(note,))


def _roster(agreement: Agreement) -> Table:
    note = "The coordinator vouches for these fingerprints."
    return Table(title="", columns=("Site", "Fingerprint"), rows=tuple(agreement.roster.items()), notes=(note,))


def _protection(policy: Policy) -> list[Block]:
    few = f"1 to {policy.k - 1} patients"
    texts = (
        f"A gate at each site checks every summary before a person may approve it. It holds back any count of {few}, "
        "whether it would appear or follow by subtraction, and any sum that would single out the outcome of so few. "
        "It remembers earlier releases, so that two of them cannot be compared to the same end.",
        "Small groups are merged or left out once, before any analysis. A reviewer may release a held draft only "
        "with a written reason. Nobody can release a blocked one, and patient-level data is always blocked.",
        "Files travel signed and encrypted, and the app opens no network connection. Each site keeps a signed "
        "ledger of every acceptance, verdict, approval and release, which an auditor can verify.",
    )
    return [Text(text=text) for text in texts]


def _rules() -> Table:
    stopping = sorted((rule for rule in RULES.values() if rule.verdict != "passes"), key=lambda rule: rule.verdict)
    rows: list[tuple[str, ...]] = []
    for verdict, rules in grouped((rule.verdict, rule) for rule in stopping).items():
        rows += [(sentence(verdict),), *((rule.name, rule.reason) for rule in rules)]
    return Table(title="When a draft does not pass", columns=("Rule", "It applies when"), rows=tuple(rows))


_NOT_COVERED = (
    "This is not differential privacy. For a fitted model the gate limits its size, the patients behind each term and "
    "gross memorisation. A mixed model's sums can imply how many patients kept which visits.",
    "A method from outside Wardgate runs with the user's own access to files. The gate cannot stop a malicious one, "
    "so a site approves each by its hash before it is loaded.",
)
