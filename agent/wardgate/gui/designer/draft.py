"""A study being designed: the study file's tables as plain values, which need not be valid yet."""

import json
import tomllib
from dataclasses import dataclass, field
from typing import Any

from wardgate.methods.catalogue import installed
from wardgate.methods.messages import Description
from wardgate.study.file import study_text
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal


def tables_of(study: Study) -> dict[str, Any]:
    return json.loads(json.dumps(tomllib.loads(study_text(study)), default=str))


@dataclass
class Draft:
    tables: dict[str, Any] = field(default_factory=dict)
    sites: list[str] = field(default_factory=list)  # to invite, or in an amendment to add
    expected: str = ""  # the sites of the forecast, as typed

    def table(self, key: str) -> dict[str, Any]:
        return self.tables.setdefault(key, {})

    def variable_types(self) -> dict[str, str]:
        """As methods see them: a date is a number."""
        variables = self.table("variables").items()
        return {n: "category" if v["type"] == "category" else "number" for n, v in variables if not v.get("input_only")}

    def study(self, *, unfinished: bool = False) -> Study:
        if not self.table("variables"):
            raise Refusal("The study has no variables yet. Add them under Variables.")
        study = check_strictly(Study, self.tables)
        if not study.analyses and not unfinished:
            raise Refusal("The study has no analyses yet. Add one under Analyses.")
        return study

    def rename(self, key: str, old: str, new: str) -> None:
        """What still uses a variable's old name is told by the study's check."""
        self.tables[key] = {new if name == old else name: one for name, one in self.table(key).items()}


@dataclass(frozen=True)
class Palette:
    """What there is to design with."""

    schema: dict[str, Any]
    methods: dict[str, Description]
    contacts: list[str]
    plugins: dict[str, str]  # the approved outside ones, with their hashes


def palette_of(workspace: Workspace) -> Palette:
    methods, plugins = {}, {}
    workspace.methods.warm_up(plugin.method for plugin in installed())
    for plugin in installed():
        if not plugin.built_in:
            if (files_hash := plugin.hash()) not in workspace.methods.approved():
                continue
            plugins[plugin.method] = files_hash
        methods[plugin.method] = workspace.methods.describe(plugin.method)
    schema = Study.model_json_schema()
    for definition in schema["$defs"].values():
        for key in set(definition.get("properties", ())) & {"variable", "order_by", "bands"}:
            definition["properties"][key] = {"type": "string", "variable": "any"}
    return Palette(schema, methods, list(workspace.contacts.all()), plugins)
