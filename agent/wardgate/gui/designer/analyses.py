"""The study's analyses, each with the form that its method's options give."""

from wardgate.gui.designer.named import NamedEntries
from wardgate.gui.kit.form import Form, Values
from wardgate.gui.kit.layout import Part
from wardgate.gui.kit.text import callout, text
from wardgate.methods.messages import Description


class Analyses(NamedEntries):
    key, noun, kind_key = "analyses", "an analysis", "method"
    empty = "Add an analysis. All of a study's analyses share each exchange."

    def kinds(self) -> dict[str, str]:
        return {method: about.title for method, about in self.offered.methods.items()}

    def add_entry(self, name: str, kind: str) -> None:
        self.draft.add_analysis(name, kind, self.offered.methods[kind], frozen=self.designer.frozen)

    def fields(self, name: str, entry: Values) -> list[Part]:
        if not (about := self.offered.methods.get(entry["method"])):
            return [callout(f"The method {entry['method']} is not installed, or not approved. See Plugins.")]
        schema = about.options_schema
        form = Form(schema, self.draft.variable_types(), self.changed, mistakes=self.mistakes(name))
        first = list(dict.fromkeys([*schema.get("required", ()), *list(schema.get("properties", ()))[:3]]))
        opening = text(about.about.partition("\n\n")[0], "soft")
        return [opening, *self._on_the_split(about), *self.with_more(form, schema, name, first)]

    def _on_the_split(self, about: Description) -> list[Part]:
        remedy = "" if self.designer.frozen else " You can change that under Cohort."
        if about.question == "prediction" and not self.draft.has_test_part():
            return [callout(f"No patient is held out, so this model cannot be evaluated.{remedy}")]
        share = self.draft.table("split").get("test")
        if not isinstance(share, float) or not share or not about.question:
            return []
        if about.question == "prediction":
            return [text(f"{share:.0%} of the patients are held out to test the model.{remedy}", "note")]
        return [text(f"This leaves out the {share:.0%} of patients who are held out for testing.{remedy}", "note")]
