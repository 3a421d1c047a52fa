"""A study being designed: the study file's tables as plain values, which need not be valid yet."""

import json
import re
import tomllib
from dataclasses import dataclass, field
from typing import Any

from wardgate.gui.kit.form import Variable
from wardgate.gui.wording import variable_words
from wardgate.methods.catalogue import installed
from wardgate.methods.messages import Description
from wardgate.study.file import study_text
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal

TEST_SHARE = 0.3


def tables_of(study: Study) -> dict[str, Any]:
    """The study's file as values that JSON can hold, so with dates as text."""
    return json.loads(json.dumps(tomllib.loads(study_text(study)), default=str))


def _has_bare_codes(variable: dict[str, Any]) -> bool:
    levels = variable.get("levels")
    if variable["type"] != "category" or variable.get("ordered") or not levels or not isinstance(levels, list):
        return False
    return all(re.fullmatch(r"-?\d+(\.0+)?", level) for level in levels)


@dataclass
class StudyDraft:
    tables: dict[str, Any] = field(default_factory=dict)
    sites: list[str] = field(default_factory=list)  # to invite, or in an amendment to add
    expected: str = ""  # the sites of the forecast, as typed
    source: str = ""  # the text of the study file that was opened, for its comments

    def table(self, key: str) -> dict[str, Any]:
        return self.tables.setdefault(key, {})

    def variables(self) -> dict[str, Variable]:
        """Those that analyses and rules may use. To a method, a date is a number."""
        usable = {name: spec for name, spec in self.table("variables").items() if not spec.get("input_only")}
        kinds = {name: "category" if spec["type"] == "category" else "number" for name, spec in usable.items()}
        return {name: Variable(kinds[name], variable_words(name, usable[name].get("label", ""))) for name in usable}

    def study(self, *, unfinished: bool = False) -> Study:
        study = check_strictly(Study, {"variables": {}} | self.tables)
        if not study.analyses and not unfinished:
            raise Refusal("analyses: add at least one analysis.")
        return study

    def has_test_part(self) -> bool:
        return bool(self.table("split").get("test") or self.table("sites").get("evaluate_only"))

    def add_analysis(self, name: str, method: str, about: Description, *, frozen: bool = False) -> None:
        """A prediction model brings the test part that evaluates it, unless the cohorts are frozen."""
        self.table("analyses")[name] = {"method": method}
        if about.question == "prediction" and not frozen and not self.has_test_part():
            self.table("split")["test"] = TEST_SHARE

    def unexplained_codes(self) -> list[str]:
        """The categories whose levels are bare numbers, which a site could read its own way. Grades are ordered."""
        return [name for name, variable in self.table("variables").items() if _has_bare_codes(variable)]

    def name_codes(self, name: str, meanings: dict[str, str]) -> None:
        """The old levels become the codes of the new ones, and rules follow them."""
        variable = self.table("variables")[name]
        variable["levels"] = list(dict.fromkeys(meanings.values()))
        codes = {code: meanings.get(level, level) for code, level in variable.get("codes", {}).items()}
        if not variable.get("bands"):
            variable["codes"] = {code: level for code, level in meanings.items() if code != level} | codes
        for rule in (*self.tables.get("eligibility", ()), *self.table("split").values()):
            if isinstance(rule, dict) and rule.get("variable") == name and "one_of" in rule:
                rule["one_of"] = list(dict.fromkeys(meanings.get(level, level) for level in rule["one_of"]))

    def rename(self, key: str, old: str, new: str) -> None:
        """What still uses a variable's old name is told by the study's check."""
        self.tables[key] = {new if name == old else name: entry for name, entry in self.table(key).items()}


@dataclass(frozen=True)
class SampleTable:
    """The first rows of the table that the variables were drafted from. They are never stored."""

    name: str
    columns: list[str]
    rows: list[tuple[str, ...]]


@dataclass(frozen=True)
class Catalogue:
    """What this workspace offers a new study."""

    schema: dict[str, Any]  # of the study file
    methods: dict[str, Description]
    contacts: list[str]
    plugins: dict[str, str]  # the approved outside ones, with their hashes


def catalogue_of(workspace: Workspace) -> Catalogue:
    methods, plugins = {}, {}
    workspace.methods.warm_up(plugin.method for plugin in installed())
    for plugin in installed():
        if not plugin.built_in:
            files_hash = plugin.hash()
            if files_hash not in workspace.methods.approved():
                continue
            plugins[plugin.method] = files_hash
        methods[plugin.method] = workspace.methods.describe(plugin.method)
    schema = Study.model_json_schema()
    # These keys hold a variable's name, so the form offers a choice.
    for definition in schema["$defs"].values():
        for key in set(definition.get("properties", ())) & {"variable", "order_by", "bands"}:
            definition["properties"][key] = {"type": "string", "variable": "any"}
    return Catalogue(schema, methods, list(workspace.contacts.all()), plugins)
