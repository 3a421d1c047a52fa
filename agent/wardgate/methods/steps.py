"""A method's steps, from plain arguments to plain messages. This is all that a worker does."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from wardgate.methods import messages
from wardgate.methods.contract import Ask, Done, Method, Nothing, Replies, Site
from wardgate.study.design import Design
from wardgate.study.mistakes import check_strictly
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.errors import Refusal
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.record import Record, parse_once
from wardgate_gate.release.checking import Offer

_OPTIONAL_AT_SITE = ("reads_rows", "adapt", "show_patient")


@dataclass(frozen=True)
class AtSite:
    name: str
    cohort: Cohort
    step: int
    kept: str | None
    seed: int


@dataclass(frozen=True)
class Setting:
    """One analysis of one study."""

    analysis: str
    options: Mapping[str, Any]
    design: Design


def _text(record: Record, *, packed: bool = False) -> str:
    return record.to_bytes(packed=packed, compressed=True).decode()


def _asked(method: Method[Any, Any, Any, Any], ask: Ask) -> messages.Asked:
    return messages.Asked(
        task=_text(ask.task),
        state=_text(ask.state, packed=True),
        evaluates_only=ask.evaluates_only,
        sites=ask.sites,
        provisional=_finished(method, ask.provisional) if ask.provisional else None,
    )


def _finished(method: Method[Any, Any, Any, Any], done: Done) -> messages.Finished:
    summary = dict(method.summarise(done.result))
    if warnings := method.warnings(done.result):
        summary["warnings"] = list(warnings)
    return messages.Finished(
        result=_text(done.result),
        summary=summary,
        methods_text=method.methods_text(done.result),
        contributors=tuple(sorted(done.contributors)),
        left_out=dict(done.left_out),
        model=done.model,
    )


def _draft_text(draft: object) -> str:
    """Anything but a record becomes text that the gate will block."""
    return _text(draft, packed=True) if isinstance(draft, Record) else json.dumps(type(draft).__name__)


class Steps:
    def __init__(self, method: type[Method[Any, Any, Any, Any]]) -> None:
        self._method = method

    def _set_up(self, setting: Setting) -> Method[Any, Any, Any, Any]:
        options = check_strictly(self._method.Options, setting.options, f"analyses.{setting.analysis}")
        return self._method(options, setting.design)

    def _site(self, at: AtSite) -> Site:
        kept = self._method.Kept.from_bytes(at.kept.encode()) if at.kept else None
        return Site(at.name, at.cohort, at.step, kept, np.random.default_rng(at.seed))

    def _result(self, result: str) -> Record:
        return parse_once(self._method.Result, result.encode())

    def warm_up(self, *analyses: Mapping[str, Any]) -> Nothing:
        for options in analyses:
            self._method.warm_up(check_strictly(self._method.Options, options, "analyses"))
        return Nothing()

    def describe(self) -> messages.Description:
        method = self._method
        schema, about = method.Options.model_json_schema(), inspect.cleandoc(method.__doc__ or "")
        own = tuple(step for step in _OPTIONAL_AT_SITE if getattr(method, step) is not getattr(Method, step))
        return messages.Description(
            title=method.title,
            about=about,
            version=method.version,
            options_schema=schema,
            steps_at_site=own,
            question=method.question,
            usual_exchanges=method.usual_exchanges,
        )

    def plan(self, setting: Setting) -> messages.Planned:
        method = self._set_up(setting)
        try:
            plan, completed = method.plan(), method.completed_options()
        except Refusal as refusal:
            raise Refusal(f"In analyses.{setting.analysis}, {refusal}") from None
        options = json.loads(completed.to_bytes())
        return messages.Planned(title=method.title, version=method.version, options=options, plan=plan)

    def start(self, setting: Setting) -> messages.Asked:
        method = self._set_up(setting)
        return _asked(method, method.start())

    def _task(self, task: str) -> Record:
        try:
            return parse_once(self._method.Task, task.encode())
        except ValidationError:
            raise Refusal("The coordinator's task is not one that this method understands.") from None

    def reads_rows(self, setting: Setting, task: str) -> messages.Reads:
        return messages.Reads(rows=self._set_up(setting).reads_rows(self._task(task)))

    def answer(self, setting: Setting, task: str, at: AtSite) -> messages.Answered:
        answer = self._set_up(setting).answer(self._task(task), self._site(at))
        drafts = {
            slot: tuple(map(_draft_text, given if isinstance(given, list | tuple) else [given]))
            for slot, given in answer.drafts.items()
        }
        offer = Offer(step=at.step, drafts=drafts, skipped=tuple(answer.skipped))
        return messages.Answered(offer=offer, kept=_text(answer.kept, packed=True) if answer.kept else at.kept)

    def combine(self, setting: Setting, state: str, replies: Replies) -> messages.Combined:
        method = self._set_up(setting)
        outcome = method.combine(method.State.from_bytes(state.encode()), replies)
        if isinstance(outcome, Ask):
            return messages.Combined(ask=_asked(method, outcome))
        why, ask = outcome.offer or ("", None)
        return messages.Combined(finished=_finished(method, outcome), ask=ask and _asked(method, ask), why_ask=why)

    def present(self, setting: Setting, result: str, others: Mapping[str, Mapping[str, Any]]) -> messages.Shown:
        return messages.Shown(blocks=tuple(self._set_up(setting).present(self._result(result), others)))

    def adapt(self, setting: Setting, result: str, at: AtSite) -> messages.Shown:
        adapted = self._set_up(setting).adapt(self._result(result), self._site(at))
        return messages.Shown(blocks=tuple(adapted.blocks), model=adapted.model)

    def show_patient(self, setting: Setting, result: str, at: AtSite, key: int) -> messages.Shown:
        for rows in at.cohort.parts.values():
            if (theirs := rows.key == np.uint64(key)).any():
                blocks = self._set_up(setting).show_patient(self._result(result), self._site(at), rows.take(theirs))
                return messages.Shown(blocks=tuple(blocks))
        raise Refusal("That patient is not in this study's cohort. Type the identifier as the extract has it.")

    def compare(
        self, setting: Setting, result: str, sites: Mapping[str, AtSite], adapted: Mapping[str, Predictor]
    ) -> messages.Shown:
        everywhere = {name: self._site(at) for name, at in sorted(sites.items())}
        comparison = self._set_up(setting).compare(self._result(result), everywhere, adapted)
        return messages.Shown(blocks=tuple(comparison.blocks), summary=dict(comparison.summary))
