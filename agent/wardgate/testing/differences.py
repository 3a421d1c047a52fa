"""Whether two runs of a study gave the same numbers, in whatever order they list them."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from wardgate.display.wording import grouped
from wardgate.methods.messages import Answered, Combined, Finished
from wardgate.testing.hosts import Call, without_aliases
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.statistics.kinds import parse_draft

# Sums taken in another order differ in their last digits, and an iterative fit enlarges that.
RELATIVE, ABSOLUTE = 1e-4, 1e-7


def difference_of_runs(expected: Sequence[Call], actual: Sequence[Call], sites: Collection[str], rows: Rows) -> str:
    """Each run is one analysis's `combine` steps.

    A task that differs by one bit gets fresh noise. Where that parts the runs, the task's numbers must agree.
    """
    tasks: list[str] = []
    for old, new in zip(expected, actual, strict=False):
        if len(set(tasks)) > 1 and first_difference(_released(old), _released(new)):
            return first_difference({"task": _plain(tasks[0])}, {"task": _plain(tasks[1])}, sites)
        tasks = [_task(old), _task(new)]
    old_end, new_end = (getattr(run[-1].response, "finished", None) if run else None for run in (expected, actual))
    return first_difference(_outcome(old_end, rows), _outcome(new_end, rows), sites)


def difference_of_drafts(expected: Answered, actual: Answered) -> str:
    def drafts(answered: Answered) -> dict[str, Any]:
        texts = answered.offer.drafts
        return {slot: [_plain(parse_draft(text).to_bytes()) for text in texts[slot]] for slot in texts}

    return first_difference(drafts(expected), drafts(actual))


def _plain(text: str | bytes) -> Any:
    return json.loads(without_aliases(text if isinstance(text, str) else text.decode()))


def _released(combine: Call) -> list[Any]:
    replies: Any = combine.arguments[-1]
    outputs = [*replies.totals.values(), *(output for reply in replies.values() for output in reply.outputs.values())]
    return [_plain(output.to_bytes()) for output in outputs]


def _task(combine: Call) -> str:
    assert isinstance(combine.response, Combined)
    return combine.response.ask.task if combine.response.ask else "null"


def _outcome(finished: Finished | None, rows: Rows) -> dict[str, Any]:
    if not finished:
        return {}
    return {
        "result": _plain(json.dumps(finished.summary) if finished.summary else finished.result),
        "predictions": finished.model.predict(rows).tolist() if finished.model else [],
    }


def first_difference(expected: object, actual: object, sites: Collection[str] = ()) -> str:
    """Both are plain JSON. Lists may be in any order, since many have an entry for each site."""
    before, after = grouped(_numbers(expected, "", sites)), grouped(_numbers(actual, "", sites))
    for path in before | after:
        old, new = np.sort(before.get(path, [])), np.sort(after.get(path, []))
        if len(old) != len(new):
            return f"{path} had {len(old)} numbers, and now has {len(new)}"
        apart = ~np.isclose(old, new, rtol=RELATIVE, atol=ABSOLUTE)
        if apart.any():
            return f"{path} was {old[apart][0]:.7g}, and is now {new[apart][0]:.7g}"
    return ""


def _numbers(value: object, path: str, sites: Collection[str]) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        # A contrast between two sites changes its sign when they change places.
        pair = value.get("sites")
        is_contrast = isinstance(pair, list) and len(pair) == 2 and all(str(name) in sites for name in pair)
        for key, inner in value.items():
            for where, number in _numbers(inner, f"{path}.{key}" if path else key, sites):
                yield where, abs(number) if is_contrast and path.endswith("[]") else number
    elif isinstance(value, list):
        for inner in value:
            yield from _numbers(inner, f"{path}[]", sites)
    elif isinstance(value, int | float):
        yield path, value
