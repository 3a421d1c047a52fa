"""What the texts of one column stand for: by the analyst's word, then the file's labels, then the study's codes."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from wardgate.reading.cells import CODED_MISSING, Cells
from wardgate.reading.codes import code_key, likely_level, look_up, says_missing
from wardgate.reading.matching import Match
from wardgate.study.design import suggestion
from wardgate.study.spelling import plain, value_key
from wardgate.study.variables import CategorySpec, DateSpec, Spec
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal


class Meanings:
    """A meaning is a level's position, a number, or NaN for missing."""

    def __init__(self, name: str, spec: Spec, match: Match, labels: Mapping[str, str], worded: bool = False) -> None:
        """A `worded` file holds labels in place of codes, so a level's name outranks a code of the same spelling."""
        self._name, self._spec, self.labels = name, spec, labels
        self._matched = {text: self._meaning(meaning) for text, meaning in match.values.items()}
        self._declared = {str(text): np.nan for text in spec.missing}
        self._labelled: dict[str, float] = {}
        self.doubted: list[str] = []  # codes whose label may mean something else than the study takes them for
        self.relabelled: list[str] = []  # codes whose label names another level than the study's code does
        if isinstance(spec, CategorySpec):
            named = {level: self._meaning(level) for level in spec.levels}
            spelled = {text: named[level] for text, level in spec.spellings().items()}
            self._declared = _checkbox_words(spelled) | self._declared | spelled | (named if worded else {})
            self._compare_labels(spec, {plain(text): level for text, level in (spelled | named).items()})
        else:
            missing = set(map(value_key, spec.missing))
            self.doubted = [code for code in labels if value_key(code) not in {value_key(labels[code]), *missing}]

    def _meaning(self, meaning: str | None) -> float:
        if meaning is None:
            return np.nan
        if isinstance(self._spec, CategorySpec):
            levels = [plain(level) for level in self._spec.levels]
            if plain(meaning) not in levels:
                raise Refusal(f"{self._name} has no level {meaning!r}. {suggestion(meaning, self._spec.levels)}")
            return levels.index(plain(meaning))
        number = value_key(meaning)
        if isinstance(self._spec, DateSpec) or not isinstance(number, float):
            raise Refusal(f"{self._name} is a {self._spec.type}, so no text can stand for {meaning!r}.")
        return number

    def _compare_labels(self, spec: CategorySpec, by_word: Mapping[str, float]) -> None:
        declared = {code_key(text): meaning for text, meaning in self._declared.items()}
        for code, label in self.labels.items():
            word = re.sub(rf"^{re.escape(plain(code))}\s*[-=:.)]\s*(?=\D)", "", plain(label))  # as in "1 = Male"
            expected = declared.get(code_key(code))
            if not word or word == plain(code):
                continue
            if word in by_word:
                self._labelled[code] = by_word[word]
                if expected not in (None, by_word[word]):
                    self.relabelled.append(code)
            elif expected is not None and not _agree(spec, code, word, expected):
                self.doubted.append(code)

    def of(self, cells: Cells) -> tuple[Array, Array]:
        """Each distinct text's meaning, and whether it has one."""
        as_numbers = not isinstance(self._spec, CategorySpec)
        values, known = np.full(len(cells.texts), np.nan), np.zeros(len(cells.texts), bool)
        for table, by_number in ((self._matched, as_numbers), (self._labelled, True), (self._declared, as_numbers)):
            if table:
                meaning, has = look_up(cells, table, as_numbers=by_number)
                np.copyto(values, meaning, where=has & ~known)
                known |= has
        return values, known | cells.blank | cells.equal_to(CODED_MISSING)

    def among(self, cells: Cells, codes: Collection[str]) -> Array:
        """The texts that are among these labelled codes, and of which the analyst has said nothing."""
        if not codes:
            return np.zeros(len(cells.texts), bool)
        said = look_up(cells, self._matched, as_numbers=not isinstance(self._spec, CategorySpec))[1]
        return look_up(cells, dict.fromkeys(codes, 0), as_numbers=True)[1] & ~said

    def label(self, text: str) -> str:
        if text in self.labels:
            return self.labels[text]
        return next((label for code, label in self.labels.items() if value_key(code) == value_key(text)), "")


def _checkbox_words(spelled: Mapping[str, float]) -> dict[str, float]:
    """REDCap's labelled export has these for a box's 0 and 1."""
    words = {"0": "unchecked", "no": "unchecked", "1": "checked", "yes": "checked"}
    levels = {plain(text): level for text, level in spelled.items()}
    return {words[text]: level for text, level in levels.items() if text in words and words[text] not in levels}


def _agree(spec: CategorySpec, code: str, label: str, meaning: float) -> bool:
    if np.isnan(meaning):
        return says_missing(label)
    level, likely = spec.levels[int(meaning)], likely_level(label, spec.levels)
    # A level that is named by its code says nothing that a label could contradict.
    return likely == level or (likely is None and code_key(code) == code_key(level) and not says_missing(label))
