"""Whether a target holds classes or numbers, and the numbers of a regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from moebench.core.errors import UserError, counted
from moebench.data import cells
from moebench.data.examples import Examples
from moebench.data.labels import MOST_NUMBERS, has_too_many_values, target_name
from moebench.data.strays import find_stray
from moebench.settings.data import CLASS_KEYS, DataSettings

_FEWEST_NUMBERS = 8  # different ones, for words among them to be the exception
_LARGEST = 1e100


@dataclass(frozen=True)
class Target:
    """A target's cells, read as numbers."""

    examples: Examples
    settings: DataSettings
    stored: pd.Series
    numbers: np.ndarray  # NaN where a cell is empty or a word
    is_word: np.ndarray

    @classmethod
    def of(cls, examples: Examples, settings: DataSettings) -> Self:
        stored = examples.target if examples.stored_target is None else examples.stored_target
        numbers, is_word = cells.to_numbers(stored, examples.decimal, settings.missing)
        if is_word.any() and settings.decimal is None:  # it may have a decimal mark of its own
            mark = "." if examples.decimal == "," else ","
            other, rest = cells.to_numbers(stored, mark, settings.missing)
            words = stored[is_word].astype(str).unique()
            is_measured = settings.problem == "regression" or not cells.may_be_lists(words)
            if is_measured and not (rest & ~is_word).any():
                numbers, is_word = other, rest
        return cls(examples, settings, stored, numbers, is_word)

    @property
    def subject(self) -> str:
        return f"The target, {target_name(self.examples.target, self.settings)},"

    def choose_problem(self) -> tuple[bool, str]:
        """Whether it is a regression, and a note if that is in doubt. Refuses unfit settings."""
        examples, settings = self.examples, self.settings
        for_classes = [key for key in CLASS_KEYS if getattr(settings, key)]
        for_classes += ["categorical"] * (examples.target.name in examples.categorical)
        problem, guess = examples.problem if settings.problem == "auto" else settings.problem, ""
        if examples.problem not in ("auto", problem):
            raise UserError(
                f"dataset.problem={problem}, but {settings.label} is a {examples.problem}. Leave "
                "that setting out"
                + ", or name its data with dataset.id" * bool(settings.task)
                + "."
            )
        if problem == "auto":
            # A source that declares its classes names no rows.
            may_be_numbers = examples.place is not None and not for_classes
            problem = "regression" if may_be_numbers and self._is_continuous() else "classification"
            guess = self._about_guess(problem) if may_be_numbers else ""
        if problem == "regression" and for_classes:
            raise UserError(
                f"dataset.{for_classes[0]} makes classes of the target, but {settings.label} is a "
                "regression. Leave that setting out."
            )
        if problem == "classification" and settings.range:
            raise UserError(
                f"dataset.range is for a regression, but the target of {settings.label} is read as "
                "classes. Leave it out or, for a target of numbers, set dataset.problem=regression."
            )
        return problem == "regression", guess

    def _is_continuous(self) -> bool:
        """Words such as `65+` do not make classes of many numbers, nor does one 0.5 beside 0, 1."""
        numbers = pd.Series(self.numbers).dropna()
        count, words = numbers.nunique(), self.stored[self.is_word].nunique()
        is_rare = self.is_word.sum() < len(numbers) / 20 and count > MOST_NUMBERS
        if words and count < max(_FEWEST_NUMBERS, 4 * words) and not is_rare:
            return False
        if has_too_many_values(numbers):
            return True
        is_two_class = (numbers.value_counts() > 2).sum() == 2 and find_stray(numbers) is not None
        return count != 2 and bool((numbers % 1 > 0).any()) and not is_two_class

    def _about_guess(self, problem: str) -> str:
        known = self.numbers[np.isfinite(self.numbers)]
        count, is_whole = len(pd.unique(known)), not (known % 1 > 0).any()
        is_plain = count <= 2 or self.is_word.sum() > len(known)
        if is_plain or (not is_whole and count > MOST_NUMBERS):
            return ""
        found = f"{count:,} different {'whole ' * is_whole}numbers"
        if self.is_word.any():
            found += f" and {cells.listing(self.stored[self.is_word].unique(), 3)}"
        taken, other = "classes", "dataset.problem=regression predicts them as numbers"
        if problem == "regression":
            taken, other = "a regression", "dataset.problem=classification makes each a class"
        return f"The target has {found}, taken as {taken} ({other})."

    def values(self) -> np.ndarray:
        """In float64, with NaN for a row that has none."""
        examples, name = self.examples, self.examples.target.name
        is_bad = (self.is_word & (name not in examples.chosen)) | np.isinf(self.numbers)
        if is_bad.any():
            raise UserError(self._about_bad_cells(is_bad))
        values = self.numbers + 0.0  # with one spelling for zero
        if cells.check_signs(self.stored, values):
            examples.notes.append("The target's per cent signs are dropped: 12% is 12.")
        known = values[~np.isnan(values)]
        if not len(known) or known.min() == known.max():
            found = f"only the value {cells.tidy(known[0])}" if len(known) else "no numbers"
            raise UserError(f"{self.subject} has {found}, so there is nothing to predict.")
        if not 1 / _LARGEST <= (size := np.abs(known).max()) <= _LARGEST:
            raise UserError(
                f"{self.subject} reaches {size:g}, a size whose square cannot be worked with. "
                "Rescale it, or list what means no value in dataset.missing."
            )
        return values

    def _about_bad_cells(self, is_bad: np.ndarray) -> str:
        first, place = int(is_bad.argmax()), self.examples.place
        where = place(first) if place else f"example {first + 1}"
        more = f" ({counted(int(is_bad.sum()), 'such row')})" if is_bad.sum() > 1 else ""
        cell = cells.listing([self.stored.iloc[first]])
        fault = f"{cell}, which is no number," if self.is_word[first] else "an infinite value"
        message = f"{self.subject} has {fault} in {where}{more}."
        if np.isnan(self.numbers).all():
            return f"{message} A regression needs plain numbers, without a unit."
        is_guess = self.settings.problem == self.examples.problem == "auto"
        return (
            f"{message} Mend such rows, or list what means no value in dataset.missing."
            + " If each value is a class, set dataset.problem=classification." * is_guess
        )
