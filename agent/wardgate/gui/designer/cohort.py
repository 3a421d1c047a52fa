"""Who is eligible, which patients are held out, and which sites take part."""

from collections.abc import Callable
from typing import Any

from wardgate.gui.designer.mistakes import Mistake
from wardgate.gui.designer.screen import Designer
from wardgate.gui.kit.controls import Button, Choice, Ticks, field, line
from wardgate.gui.kit.form import Form, Values
from wardgate.gui.kit.layout import WIDE, Holder, Part, card, column, narrow, row, scrolling, wide
from wardgate.gui.kit.text import marked, text

_BY_RULE = "rule"
_SHARES: dict[Any, str] = {0: "None", **{n / 10: f"{n}0% of the patients" for n in range(1, 10)}}


class CohortPage(Holder):
    def __init__(self, designer: Designer) -> None:
        super().__init__()
        draft = designer.draft
        self._draft, self._changed, self._mistakes = draft, designer.keep, designer.mistakes
        self._rules, self._list = Holder(), draft.tables.setdefault("eligibility", [])
        self._list_rules()
        parts = [wide(self._part(part)) for part in ("validation", "test")]
        self.hold(
            scrolling(
                text("Eligibility", "heading"),
                self._rules,
                text("Split", "heading"),
                text("Held-out patients judge a model that never saw them. The rest are for training.", "soft"),
                row(*parts, gap=WIDE),
                gap=WIDE - 6,
            )
        )

    def _told(self, entry: str) -> list[Part]:
        told = self._mistakes.at("Cohort", entry).items()
        return [text(marked(str(Mistake("", "", key, words)), "bad"), "mistake") for key, words in told]

    def _list_rules(self) -> None:
        def edit(change: Callable[[], object]) -> None:
            change()
            self._mistakes.replace([])  # they go by the rules' numbers
            self._changed()
            self._list_rules()

        def rule(at: int) -> Part:
            remove = Button("Remove", lambda: edit(lambda: self._list.pop(at)), "link", name=f"Remove rule {at + 1}")
            return card(self._criterion(self._list[at]), *self._told(str(at + 1)), remove, gap=4)

        add = Button("Add a rule", lambda: edit(lambda: self._list.append({})))
        words = "A patient must meet every rule." if self._list else "With no rule, every patient is eligible."
        self._rules.hold(text(words, "soft"), *map(rule, range(len(self._list))), add)

    def _criterion(self, rule: Values, across: bool = True) -> Holder:
        holder, variables = Holder(), self._draft.table("variables")

        def choose(name: str | None) -> None:
            rule.clear()
            rule.update({"variable": name} if name else {})
            self._changed()
            show_bounds()

        def pick(levels: list[str]) -> None:
            rule["one_of"] = levels
            self._changed()

        def show_bounds() -> None:
            spec = variables.get(rule.get("variable", ""), {})
            if spec.get("type") == "category":
                levels = Ticks(spec.get("levels", ()), rule.get("one_of", ()), rows=4)
                levels.changed.connect(pick)
                bounds.hold(field("Is one of", levels))
            elif spec:
                kind = {"type": "string", "format": "date"} if spec["type"] == "date" else {"type": "number"}
                schema = {"properties": dict.fromkeys(("at_least", "above", "at_most", "below"), kind)}
                bounds.hold(row(*Form(schema, changed=self._changed).fields(schema, rule)))
            else:
                bounds.hold()

        bounds, choice = (
            Holder(),
            Choice(self._draft.variable_types().keys(), rule.get("variable"), choose, unset="Choose…"),
        )
        variable = column(field("Variable", choice), None)
        holder.hold(row(wide(variable), wide(bounds, 3)) if across else column(variable, bounds))
        show_bounds()
        return holder

    def _part(self, part: str) -> Holder:
        split, rule = self._draft.table("split"), Holder()

        def choose(share: Any) -> None:
            split[part] = {} if share == _BY_RULE else share
            self._changed()
            show_rule()

        def show_rule() -> None:
            rule.hold(*([self._criterion(split[part], across=False)] if isinstance(split.get(part), dict) else []))

        now = _BY_RULE if isinstance(split.get(part), dict) else split.get(part, 0)
        show_rule()
        choice = Choice(_SHARES | {_BY_RULE: "Those who meet a rule"}, now, choose)
        return Holder(field(f"{part.capitalize()} part", choice), rule, *self._told(part), None)


class SitesPage(Holder):
    def __init__(self, designer: Designer, roster: tuple[str, ...] = ()) -> None:
        """`roster` is that of a study being amended."""
        super().__init__()
        draft, palette = designer.draft, designer.offered
        self._shell, self._draft, self._changed = designer.shell, draft, designer.keep
        self._roster, self._roles = roster, Holder()
        sites = Ticks([name for name in palette.contacts if name not in roster], draft.sites, rows=8)
        sites.changed.connect(self._invite)
        hint = "A site is listed once its card is pinned, under Contacts. Tick your own to take part yourself."
        listing = field("Sites to add" if roster else "Sites to invite", sites, hint)
        self.hold(scrolling(narrow(listing, Button("Tick them all", sites.tick_all, "link"), self._roles)))
        self._show_roles()

    def _invite(self, sites: list[str]) -> None:
        self._draft.sites = sites
        self._changed()
        self._show_roles()

    def _some_of(self, table: Values, key: str) -> Ticks:
        def put(sites: list[str]) -> None:
            table[key] = sites
            self._changed()

        ticks = Ticks((*self._roster, *self._draft.sites), table.get(key, ()), rows=4)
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
        name, words = line(), "Something that some sites are, such as a teaching hospital. A method may use it."
        add = {"Add": lambda: self._edit(lambda: traits.setdefault(name.text().strip(), []))}
        self._shell.ask("Add a trait", words, add, field("Trait", name))
