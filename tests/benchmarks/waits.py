"""How long a person at the window waits after each thing that they do."""

import time

from tests.agent.gui.driver import Person
from tests.benchmarks import timing

SLOW = 1.0  # seconds
_longest = {}  # (screen, action) → seconds


def _timed(act):
    def timed(person, *given, **how):
        action = given[0] if given and isinstance(given[0], str) else "a dropped file"
        place, began = (person.screen, action), time.perf_counter()
        act(person, *given, **how)
        _longest[place] = max(_longest.get(place, 0), time.perf_counter() - began)

    return timed


class Waiting(Person):
    click, drop, tab, select, type = (
        _timed(act) for act in (Person.click, Person.drop, Person.tab, Person.select, Person.type)
    )


def show_waits(size):
    """Since they were last shown."""
    by_time = sorted(_longest.items(), key=lambda item: -item[1])
    slow = [f"{action} ({screen}) {seconds:.1f} s" for (screen, action), seconds in by_time if seconds > SLOW]
    screens = len({screen for screen, _ in _longest})
    timing.note(f"{size}: {len(by_time)} actions on {screens} screens. Over {SLOW:g} s: {'; '.join(slow) or 'none'}")
    _longest.clear()
