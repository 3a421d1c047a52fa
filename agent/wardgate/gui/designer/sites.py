"""Which sites take part, and in which role."""

from collections.abc import Callable

from wardgate.gui.designer.screen import Designer
from wardgate.gui.kit.controls import Button, CheckList, field
from wardgate.gui.kit.layout import Holder, Part, column, narrow, scrolling
from wardgate.gui.kit.lists import Values
from wardgate.gui.kit.text import callout
from wardgate_gate.totals.lock import MIN_SITES


def totals_warning(designer: Designer, roster: tuple[str, ...] = ()) -> list[str]:
    """Neither the coordinator's own site nor one that only evaluates counts as a member of the totals."""
    draft = designer.draft
    sites = {*roster, *draft.sites}
    members = sites - {designer.shell.workspace.name, *draft.table("sites").get("evaluate_only", ())}
    if not sites or len(members) >= MIN_SITES:
        return []
    return [f"Network totals need {MIN_SITES} training sites besides your own. With fewer, every figure has noise."]


class SitesPage(Holder):
    def __init__(self, designer: Designer, roster: tuple[str, ...] = ()) -> None:
        """`roster` is that of a study being amended."""
        super().__init__()
        draft, catalogue = designer.draft, designer.catalogue
        self._designer, self._draft, self._roster = designer, draft, roster
        self._roles, self._warning = Holder(), Holder()
        sites = CheckList([name for name in catalogue.contacts if name not in roster], draft.sites, rows=8)
        sites.changed.connect(self._invite)
        hint = "A site is listed once its card is pinned, under Contacts. Tick your own to take part yourself."
        listing = field("Sites to add" if roster else "Sites to invite", sites, hint)
        tick_all = Button("Tick them all", sites.tick_all, "link")
        self.hold(scrolling(narrow(listing, tick_all, self._warning, self._roles)))
        self._show_roles()
        self._show_warning()

    def _changed(self) -> None:
        self._designer.keep()
        self._show_warning()

    def _show_warning(self) -> None:
        self._warning.hold(*map(callout, totals_warning(self._designer, self._roster)))

    def _invite(self, sites: list[str]) -> None:
        self._draft.sites = sites
        self._changed()
        self._show_roles()

    def _some_of(self, table: Values, key: str) -> CheckList:
        def put(sites: list[str]) -> None:
            table[key] = sites
            self._changed()

        ticks = CheckList((*self._roster, *self._draft.sites), table.get(key, ()), rows=4)
        ticks.changed.connect(put)
        return ticks

    def _show_roles(self) -> None:
        table = self._draft.table("sites")
        traits = table.setdefault("traits", {})

        def trait(name: str) -> Part:
            remove = Button("Remove", lambda: self._edit(lambda: traits.pop(name)), "link", name=f"Remove {name}")
            return column(field(f"Sites with the trait “{name}”", self._some_of(traits, name)), remove, gap=0)

        hint = "They train no model, and test the others' on all their patients."
        only = field("Sites that only evaluate", self._some_of(table, "evaluate_only"), hint)
        self._roles.hold(only, *map(trait, traits), Button("Add a trait of sites…", lambda: self._add_trait(traits)))

    def _edit(self, change: Callable[[], object]) -> None:
        change()
        self._changed()
        self._show_roles()

    def _add_trait(self, traits: Values) -> None:
        def add(name: str) -> None:
            self._edit(lambda: traits.setdefault(name.strip(), []))

        words = "Something that some sites are, such as a teaching hospital. A method may use it."
        self._designer.shell.ask_text("Add a trait", words, "Add", add, "Trait")
