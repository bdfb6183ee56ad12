"""What a cell means: a number however it is spelled, a category, or nothing."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from moebench.core.errors import UserError, did_you_mean

MISSING = ("?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "#na", "<na>", "\\n")
# Among words these may be categories; among numbers they can only be gaps.
MISSING_NUMBER = (
    *("", "-", "--", "–", "—", ".", "none", *MISSING),
    *("#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),  # a spreadsheet's errors
)
NEVER_GAPS = ("Na", "Nan")  # sodium, a name: no program spells a gap so
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # as CJK keyboards type
_PLAIN_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
_INVISIBLE = "\ufeff\u200b"
_SPACES = " \t\r\n\u00a0\u202f\u2009" + _INVISIBLE
CURRENCIES = "$£¥฿" + "".join(map(chr, range(0x20A0, 0x20C1)))  # Unicode's block, with € and ₹
NUMBER_LIKE = re.compile(
    rf"(?i)[-+−('\"={CURRENCIES}{_SPACES}]*([.,]?[0-9０-９][0-9０-９.,'’{_SPACES}]*(e[-+]?[0-9]+)?|inf)"
    rf"[-)%\"{CURRENCIES}{_SPACES}]*"
)
DIGITS = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_CODE = re.compile(r"0\d+(\.\d+)?|\d+\.\d*[1-9]\d*")
_TWO_ANSWERS = re.compile(r"([1-9]|1[0-2]),(?!\1$)([1-9]|1[0-2])")


def tidy(value: Any) -> str:
    """A name or cell as text, without padding; 1, 1.0 and True are '1', '1' and 'True'."""
    if isinstance(value, (float, np.floating)):
        return repr(float(value) + 0.0).removesuffix(".0")
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_FULL_WIDTH).strip(_SPACES)
    return " ".join(text.split())


def spelling(value: Any) -> str:
    """Like `tidy`, but a number in text is spelled as if it had been read as a number."""
    text = tidy(value)
    # Longer runs of digits are codes, which a float would merge.
    return tidy(float(text)) if len(text) < 16 and DIGITS.fullmatch(text) else text


def name_key(name: Any) -> str:
    """What is left of a column's name when case, spaces and underscores are ignored."""
    return re.sub(r"[ _]", "", tidy(name).casefold())


def find_name(names: Iterable[Any], name: str, key: str, where: str = "") -> Any:
    """The one of `names` that the user means by `name`, which was given as `key`."""
    names = list(names)
    for normal in (tidy, name_key):
        wanted = normal(name)
        found = [known for known in names if normal(known) == wanted]
        if len(found) == 1:
            return found[0]
    texts = [str(known) for known in found or names]
    hint = did_you_mean(name, texts) or f" The columns are {listing(texts, 12)}."
    raise UserError(f"{key}: there is no column {name!r}{where}.{hint}")


def listing(names: Iterable[Any], most: int = 6) -> str:
    """Some of the names, quoted, for a message."""
    texts = [str(name) for name in names]
    shown = ", ".join(repr(text if len(text) <= 40 else text[:39] + "…") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def looks_missing(text: str) -> bool:
    return text.strip().casefold() in MISSING_NUMBER


def looks_numeric(text: str) -> bool:
    """A quick and loose test, for sampled cells whose decimal mark is not yet known."""
    return len(text) < 100 and NUMBER_LIKE.fullmatch(text) is not None


def may_be_lists(texts: Iterable[str]) -> bool:
    """Whether every comma may stand between two answers, as in 1,3. Halves are taken as such."""
    pairs = [text.strip() for text in texts if "," in text]
    return all(map(_TWO_ANSWERS.fullmatch, pairs)) and any(pair[-1] != "5" for pair in pairs)


def are_padded_codes(column: pd.Series, numbers: np.ndarray) -> bool:
    """Whether numbers in text have leading zeros, and are not just fractions of one width."""
    if holds_numbers(column.dtype):
        return False
    texts = pd.Series(column.dropna().unique()).astype(str)
    is_measured = (numbers % 1 > 0).any() and len(texts) > len(column) / 2
    return bool(texts.str.match(r"\s*0[0-9]").any()) and not is_measured


def are_long_codes(column: pd.Series) -> bool:
    """Whether it holds integers that float64 would merge."""
    return column.dtype.kind in "iu" and bool((column.abs() > 2**53).any())


def holds_numbers(dtype: Any) -> bool:
    return getattr(dtype, "kind", "O") in "iuf"


def to_numbers(
    column: pd.Series, decimal: str = ".", missing: Iterable[str] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The column as float64, NaN where there is no number, and which cells hold something else."""
    markers = [spelling(marker).casefold() for marker in missing]
    if holds_numbers(column.dtype):
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        stray = np.zeros(len(column), dtype=bool)
    else:
        codes, distinct = pd.factorize(column)
        parsed, unparsed = _parse(pd.Series(distinct), decimal, markers)
        numbers, stray = np.append(parsed, np.nan)[codes], np.append(unparsed, False)[codes]
    coded_gaps = [float(marker) for marker in markers if re.fullmatch(_PLAIN_NUMBER, marker)]
    if coded_gaps:
        numbers = np.where(np.isin(numbers, coded_gaps), np.nan, numbers)
    return numbers, stray


def _parse(cells: pd.Series, decimal: str, markers: list[str]) -> tuple[np.ndarray, np.ndarray]:
    if cells.dtype == object and decimal == ",":  # a spreadsheet's true numbers among its text
        cells = cells.map(lambda c: tidy(c).replace(".", ",") if isinstance(c, float) else c)
    text = cells.astype(str).astype("string[pyarrow]").str.strip(_SPACES).str.lower()
    gaps = text.isin([*MISSING_NUMBER, *markers]).to_numpy(dtype=bool)
    if decimal == ",":
        text = text.str.replace(".", "'", regex=False).str.replace(",", ".", regex=False)
    plain = text.str.fullmatch(_PLAIN_NUMBER).to_numpy(dtype=bool)
    dressed = ~(plain | gaps) & text.str.contains("[0-9０-９]|inf").to_numpy(dtype=bool)
    if dressed.any():
        text[dressed] = _undress(text[dressed])
        plain = text.str.fullmatch(_PLAIN_NUMBER).to_numpy(dtype=bool)
    numbers = np.full(len(text), np.nan)
    # Arrow rounds correctly, so every spelling of a number gives the same bits.
    numbers[plain] = text[plain].str.lstrip("+").astype("float64[pyarrow]").to_numpy(dtype=float)
    return numbers, ~(plain | gaps)


def _undress(text: pd.Series) -> pd.Series:
    """Take off quotes, currency, per cent, thousands' marks and other minus signs."""
    gap = "[ \u00a0\u202f\u2009]"
    mark = "[,'’ \u00a0\u202f\u2009]"
    text = text.str.replace("^=?[\"']([^\"']*)[\"']$", r"\1", regex=True)
    text = text.str.replace(f"^'|{gap}?[{CURRENCIES}]{gap}?|{gap}?%$", "", regex=True)
    if text.str.contains("[０-９]").any():
        text = text.str.translate(_FULL_WIDTH)
    text = text.str.replace("−", "-", regex=False).str.replace(r"^([0-9].*)-$", r"-\1", regex=True)
    text = text.str.replace(r"^\(([0-9].*)\)$", r"-\1", regex=True)
    grouped = text.str.fullmatch(rf"[+-]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+(?:\.[0-9]*)?")
    return text.mask(grouped, text.str.replace(mark, "", regex=True))


def may_be_fractions(bare: float, per_cent: float) -> bool:
    """Whether numbers of the first size may be fractions, beside per cent of the second."""
    return abs(bare) <= max(1, abs(per_cent) / 10)


def check_signs(column: pd.Series, numbers: np.ndarray) -> bool:
    """Whether the column has per cent signs.

    `numbers` has lost every sign, so this refuses 16% beside 0.17, and $5 beside €5.
    """
    if holds_numbers(column.dtype):
        return False
    texts = column.astype(str)
    has_sign = texts.str.contains(f"[%{CURRENCIES}]", na=False).to_numpy(dtype=bool)
    if not has_sign.any():
        return False
    amounts = "".join(texts[has_sign & ~np.isnan(numbers)].unique())
    if len(signs := sorted({*amounts} & {*CURRENCIES})) > 1:
        raise UserError(f"Column {column.name!r} mixes {' and '.join(signs)}. Use one currency.")
    signed = texts.str.contains("%", regex=False, na=False).to_numpy(dtype=bool)
    sizes = np.abs(numbers)
    marked, bare = sizes[signed & (sizes > 0)], sizes[~signed & (sizes > 0)]
    if len(marked) and len(bare) and may_be_fractions(np.median(bare), np.median(marked)):
        raise UserError(
            f"Column {column.name!r} has {column[signed].iloc[0]!r} beside numbers such as "
            f"{bare[0]:g}, which may be fractions or per cent. Write all its cells in one way."
        )
    return bool(signed.any())


def real_words(*files: pd.Series) -> set[str]:
    """Values that are spelled like a gap, but are none: `NA` is a word where gaps are empty."""
    words = set[str]()
    for column in files:
        texts = {tidy(value) for value in column.dropna().unique() if isinstance(value, str)}
        has_empty_cells = "" in texts or column.isna().any()
        words |= {t for t in texts if t in NEVER_GAPS or (has_empty_cells and t in ("NA", "null"))}
    return words


def to_categories(
    column: pd.Series,
    missing: Iterable[str] = MISSING,
    match_case: bool = False,
    words: Collection[str | None] = (),
) -> pd.Categorical:
    """The column as sorted text categories. Spellings that differ in case take the commonest.

    `words` are categories even if `missing` has them.
    """
    codes, distinct = pd.factorize(column)
    markers = {"", *(spelling(marker).casefold() for marker in missing)}
    values = distinct.tolist()
    spelled = [spelling(value) for value in values]
    # 1 and 1.0 are one category, but among codes such as 041 and 410.10 every digit counts.
    every = column.cat.categories.tolist() if column.dtype == "category" else values
    are_codes = any(_CODE.fullmatch(str(value).strip()) for value in (*every, *words))
    texts = [tidy(value) for value in values] if are_codes else spelled
    keys = list(texts) if match_case else [text.casefold() for text in texts]
    commonest: dict[str, str] = {}
    for at in np.argsort(-np.bincount(codes[codes >= 0], minlength=len(texts)), kind="stable"):
        if spelled[at].casefold() in markers and spelled[at] not in words:
            keys[at] = ""
        else:
            commonest.setdefault(keys[at], texts[at])
    order = sorted(commonest, key=category_order)
    position = {key: at for at, key in enumerate(order)}
    recoded = np.array([*(position.get(key, -1) for key in keys), -1])[codes]
    return pd.Categorical.from_codes(recoded, pd.Index([commonest[k] for k in order], dtype=object))


def value_key(text: str) -> str:
    """The same for the spellings of one value, such as 1, 1.0 and True."""
    return {"true": "1", "false": "0"}.get(text.casefold()) or spelling(text)


def _plain_key(text: str) -> str:
    """Without accents, and without what stands between two words."""
    plain = re.sub(
        "(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", value_key(text))
    )
    return re.sub(r"(?<=[A-Za-z])[ _-](?=[A-Za-z])", "", plain)


def respell(column: pd.Series, known: Iterable[str]) -> pd.Series:
    """The column with `known`'s spelling of the same values: True for 1, or Zürich for Zurich."""
    values = column.cat.categories if column.dtype == "category" else column.dropna().unique()
    own = {tidy(value) for value in values}
    by_value: dict[str, list[str]] = {}
    for text in known:
        by_value.setdefault(_plain_key(text), []).append(text)
    changes = {}
    for value in values:
        same = by_value.get(_plain_key(tidy(value)), [])
        if len(same) > 1 and holds_numbers(column.dtype) and all(map(looks_numeric, same)):
            raise UserError(
                f"Column {column.name!r} was read as numbers, so {tidy(value)} may be any of the "
                f"codes {listing(same)}. Give it as text; for a file, dataset.categorical does."
            )
        if same and own.isdisjoint(same):  # a column with both spellings means two things by them
            changes[value] = same[0]
    return column.astype(object).map(lambda v: changes.get(v, v)) if changes else column


def compare_categories(
    column: pd.Series, known: Iterable[str], remedy: str, insist: bool = False
) -> str:
    """Refuses new rows that spell all their categories otherwise.

    Where only one category seems to be spelled anew it gives a warning, unless told to `insist`.
    """
    counts, known = column.value_counts(), list(known)
    counts = counts[counts > 0]
    new, absent = counts[~counts.index.isin(known)], [k for k in known if k not in counts.index]
    if new.empty or not absent:
        return ""
    message = (
        f"Column {column.name!r} has {listing(new.index, 3)}, which the training rows lack, and "
        f"not their {listing(absent, 3)}. If these mean the same, spell them alike"
    )
    is_other_kind = set(map(looks_numeric, known)).isdisjoint(map(looks_numeric, new.index))
    is_all_new = len(new) == len(counts) and (is_other_kind or 2 <= len(new) <= new.sum() / 2)
    is_common = new.max() >= counts.sum() / 10
    if is_all_new or (insist and is_common and new.max() >= 3):
        raise UserError(f"{message}; if not, {remedy}.")
    return f"{message}: an unseen category sets no feature." if is_common else ""


def category_order(text: str) -> tuple[bool, float, str, str]:
    """Numbers by value, then words by the alphabet."""
    is_number = re.fullmatch(_PLAIN_NUMBER, text) is not None
    return not is_number, float(text) if is_number else 0.0, text.casefold(), text
