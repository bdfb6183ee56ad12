"""Dates and times, in words or as numbers, told apart from values that merely resemble them."""

import re

import numpy as np
import pandas as pd

_FEW = 12  # values, among which a short form may as well be a grade (10-10-10) or a ratio (1:20)
_SAMPLE = 200
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(1[6-9]|2[01])\d\d"
_FULL_DATE = (
    rf"{_YEAR}[-/. ]{_DAY}[-/. ]{_DAY}|{_DAY}[-/. ]{_DAY}[-/. ]{_YEAR}|{_YEAR}[01]\d[0-3]\d"
    rf"|{_YEAR}[-/](0\d|1[0-2])|(0?[1-9]|1[0-2])/{_YEAR}|{_YEAR}-?(w[0-5]\d|q[1-4])"
    rf"|{_DAY}(st|nd|rd|th|\.)?[- /]?{_MONTH},?[- /]?\d{{2,4}}|{_YEAR}[- ]{_MONTH}[- ]{_DAY}"
    rf"|{_MONTH}( {_DAY}(st|nd|rd|th)?,?( \d\d:\d\d:\d\d)?)?[- ]{_YEAR}|{_MONTH}-\d\d"
    rf"|{_YEAR}[_年]{_DAY}[_月]{_DAY}日?"
)
_SHORT_DATE = rf"{_DAY}[-/.]{_DAY}[-/.]\d\d|\d\d[-/.]{_DAY}[-/.]{_DAY}"
_TIME = r"\d\d?:[0-5]\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|[a-z]{1,3}t|[+-]\d\d:?\d\d))?"
_PLAINLY_A_DATE = re.compile(
    rf"(?i)([a-z]{{3,9}},? )?(({_FULL_DATE})(,?[ t:_]({_TIME}|(\d\d-?){{3}}z?))?"
    rf"|({_SHORT_DATE}),? {_TIME})"
)
_PERHAPS_A_DATE = re.compile(rf"(?i){_PLAINLY_A_DATE.pattern[4:]}|{_SHORT_DATE}|{_TIME}")

_NAME = re.compile(
    r"\b((birth|start|end|visit|order|sale|event|due)?date|datetime|time ?stamp|dob|datum|fecha)\b"
)
_DURATION = re.compile(
    r"\b(since|until|to|from|per|days|weeks|months|years|age|diff|gap|count|is)\b"
)
_HINT = re.compile(
    r"^time$|\b(day|dt|ts|when|created|updated|born|admitted|visit|serial)$|\w+ed (at|on)$|date$"
)
_SERIALS = 36_526, 49_310  # a spreadsheet's days, from 2000 to 2035
_SERIALS_IF_HINTED = 10_000, 60_000  # also those of SAS, Stata and R
_TEN_YEARS = 3653
# The least and the greatest number of each form. Strays rule a form out, so few values suffice.
_DIGIT_FORMS = {
    "%Y%m%d%H%M%S": (19e12, 21e12),
    "%Y%m%d%H%M": (19e10, 21e10),
    "%Y%m%d%H": (19e8, 21e8),
    "%Y%m%d": (19e6, 21e6),
    "%d%m%Y": (1e6, 32e6),
    "%m%d%Y": (1e6, 13e6),
    "%Y%m": (19e4, 21e4),
    "%y%m%d": (1e4, 1e6),
}


def are_dates(name: str, values: np.ndarray, by_name_only: bool = False) -> bool:
    """`name` is in lower-case words. `values` are a column's distinct numbers, or its texts."""
    is_duration = bool(_DURATION.search(name))
    is_named = bool(_NAME.search(name)) and not is_duration
    is_hinted = is_named or (bool(_HINT.search(name)) and not is_duration)
    sample = values[:: -(-len(values) // _SAMPLE)]
    if values.dtype == object:
        if all(text.isascii() and text.isdigit() and len(text) < 20 for text in sample):
            return len(sample[0]) > 5 and are_dates(name, sample.astype(float))
        form = _PERHAPS_A_DATE if is_hinted or len(values) > _FEW else _PLAINLY_A_DATE
        return sum(form.fullmatch(text) is not None for text in sample) > 0.8 * len(sample)
    if is_named and (len(values) > _FEW or values.min() > 1000):
        return True
    are_cents = (sample % 1 > 0).any() and np.allclose(sample, sample.round(2), rtol=1e-15, atol=0)
    if by_name_only or (are_cents and not is_hinted):
        return False
    # A code for a gap, such as 0 or 99999999, may stand at either end.
    inner = np.sort(sample)[1:-1] if len(sample) > _FEW else sample
    least, most = inner.min(), inner.max()
    if least < _SERIALS_IF_HINTED[0]:
        return False
    if is_hinted and most <= _SERIALS_IF_HINTED[1]:
        return True
    # Without a name to go by, only a narrow band of values tells days from, say, incomes.
    is_serial = _SERIALS[0] <= least and most <= _SERIALS[1] and most - least <= _TEN_YEARS
    is_unix = any(least / unit >= 1e9 and most / unit <= 2e9 for unit in (1, 1e3, 1e6, 1e9))
    is_many = is_hinted or len(values) > _FEW
    return (is_many and (is_serial or is_unix)) or _are_spelled_in_digits(inner, is_many)


def _are_spelled_in_digits(numbers: np.ndarray, is_many: bool) -> bool:
    for form, (least, most) in _DIGIT_FORMS.items():
        is_evident = is_many or form.startswith("%Y%m%d")
        if is_evident and ((least <= numbers) & (numbers < most) & (numbers % 1 == 0)).all():
            texts = [f"{number:0{len(form) + 2 * ('Y' in form)}.0f}" for number in numbers]
            days = pd.to_datetime(texts, format=form, errors="coerce")
            is_exact = days.notna().all() and (days.strftime(form) == texts).all()
            if is_exact and days.year.min() >= 1900 and days.year.max() <= 2100:
                return True
    return False


def to_seconds(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Dates as in ISO 8601, which have one reading, since 1970; and the cells that are none."""
    times = pd.to_datetime(column.astype(object), format="ISO8601", utc=True, errors="coerce")
    seconds = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    return seconds, np.isnan(seconds) & column.notna().to_numpy()
