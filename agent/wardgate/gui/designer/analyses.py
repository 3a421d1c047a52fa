"""The study's analyses, each with the form that its method's options give."""

from functools import partial

from wardgate.gui.designer.cohort import rule_fields
from wardgate.gui.designer.entries import NamedEntries
from wardgate.gui.kit.form import Form
from wardgate.gui.kit.layout import Part
from wardgate.gui.kit.lists import Values
from wardgate.gui.kit.text import callout, text
from wardgate.methods.messages import Description

_FIRST_OPTIONS = 3


class Analyses(NamedEntries):
    key, noun, kind_key = "analyses", "an analysis", "method"
    empty = "Add an analysis. All of a study's analyses share each exchange."

    def kinds(self) -> dict[str, str]:
        return {method: about.title for method, about in self.catalogue.methods.items()}

    def add_entry(self, name: str, kind: str) -> None:
        self.draft.add_analysis(name, kind, self.catalogue.methods[kind], frozen=self.designer.frozen)

    def fields(self, name: str, entry: Values) -> list[Part]:
        about = self.catalogue.methods.get(entry["method"])
        if not about:
            return [callout(f"The method {entry['method']} is not installed, or not approved. See Plugins.")]
        schema, rules = about.options_schema, partial(rule_fields, self.draft)
        form = Form(schema, self.draft.variables(), self.changed, mistakes=self.mistakes(name), rule_fields=rules)
        options = list(schema.get("properties", ()))
        main = {*options[:_FIRST_OPTIONS], *schema.get("required", ()), "predictors"}
        first = [option for option in options if option in main]
        opening = text(about.about.partition("\n\n")[0], "soft")
        return [opening, *self._split_note(about), *self.with_more(form, schema, name, first)]

    def _split_note(self, about: Description) -> list[Part]:
        remedy = "" if self.designer.frozen else " Change that under Cohort."
        split = self.draft.table("split")
        held_out = [split[part] for part in ("validation", "test") if split.get(part)]
        if about.question == "prediction" and not self.draft.has_test_part():
            return [callout(f"No patient is held out for testing, so this model cannot be evaluated.{remedy}")]
        if not held_out or not about.question:
            return []
        are_shares = all(isinstance(part, float) for part in held_out)
        patients = f"{sum(held_out):.0%} of the patients" if are_shares else "Some patients"
        effect = "to judge the model" if about.question == "prediction" else "and do not count here"
        return [text(f"{patients} are held out {effect}.{remedy}", "note")]
