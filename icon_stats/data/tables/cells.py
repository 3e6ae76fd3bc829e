"""From a column's cells to numbers, dates, booleans or levels."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from icon_stats._util.errors import InputError, Notes, private, quoted
from icon_stats.data.ids import id_text
from icon_stats.data.tables.missing import PLACEHOLDER, R_GAP, SPELLINGS, Codes, has_r_gaps
from icon_stats.data.tables.notation import Marks, all_match, written_dates, written_numbers
from icon_stats.data.tables.source import Column

_WHOLE = r"^(-?\d+)\.0+$"
_FEW_LEVELS = 20
NUMBER_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class CellReader:
    """Reads one column. What is not clearly of one type stays text."""

    name: str
    codes: Codes
    marks: Marks
    date_format: str | None
    notes: Notes
    labels: Mapping[Any, str]
    is_real: bool

    def values(self, column: Column) -> pd.Series:
        """The column with its proper type."""
        is_typed = isinstance(column, pd.Series)
        typed = self._from_series(column) if is_typed else self._from_text(column)
        if self.labels and typed.dtype.kind in "iuf":
            return self._labelled(typed)
        if typed.dtype.kind == "M" and self.codes.texts:
            return typed.mask(typed.dt.strftime("%Y-%m-%d").isin(self.codes.texts))
        return typed

    def _from_series(self, column: pd.Series) -> pd.Series:
        if isinstance(column.dtype, pd.ArrowDtype):
            column = from_arrow(pa.array(column))
        elif isinstance(column.dtype, pd.SparseDtype):
            column = column.astype(column.dtype.subtype)
        kind = column.dtype.kind
        if isinstance(column.dtype, pd.CategoricalDtype):
            return self._from_categories(column)
        if isinstance(column.dtype, pd.PeriodDtype):
            return pd.Series(pd.PeriodIndex(column).to_timestamp())
        if kind == "m":
            return pd.Series(column.to_numpy() / np.timedelta64(1, "D"))
        if kind in "bM":
            return column
        return self._from_numbers(column) if kind in "iuf" else self._from_objects(column)

    def levels(self, column: Column) -> pd.Series:
        """The column as a factor's levels, so that the versions 1.1 and 1.10 stay apart."""
        dtype = column.dtype if isinstance(column, pd.Series) else None
        if isinstance(dtype, pd.CategoricalDtype | np.dtype) and dtype != np.dtype(object):
            return self.values(column)
        cells = self._cleaned(self._as_arrow(column))
        whole = pc.replace_substring_regex(cells, _WHOLE, r"\1")
        return self._merged(whole.dictionary_encode())

    def ids(self, column: Column) -> pd.Series:
        """The column as text, exactly as written but for surrounding spaces."""
        cells = self._cleaned(self._as_arrow(column), compose=False)
        # An apostrophe keeps a spreadsheet from evaluating "-x1", and is no part of the id.
        if pc.any(pc.starts_with(cells, "'")).as_py():
            cells = pc.replace_substring_regex(cells, r"^'([-+=@])", r"\1")
        # A gap makes pandas write a whole column of integer ids as 506.0.
        if pc.all(pc.ends_with(cells, ".0")).as_py() and all_match(cells, _WHOLE):
            cells = pc.utf8_slice_codeunits(cells, 0, -2)
        return _series(cells)

    def _from_text(self, cells: Any) -> pd.Series:
        is_plain = not (self.date_format or self.codes.texts)
        if is_plain and (numbers := written_numbers(cells, self.marks)) is not None:
            return self._from_numbers(_series(numbers))
        cells = self._cleaned(cells, by_value=False)
        # A format like %Y%m%d matches cells that are numbers too.
        if self.date_format and re.fullmatch(r"(%\w){3,}", self.date_format):
            width = len(pd.Timestamp(2000, 1, 1).strftime(self.date_format))
            given = self._without_codes(cells)
            fits = pc.all(pc.equal(pc.binary_length(given), width)).as_py()
            if fits and (dates := self._dates(given.dictionary_encode())) is not None:
                return dates
        if (numbers := written_numbers(cells, self.marks)) is not None:
            return self._from_numbers(_series(numbers))
        encoded = self._without_codes(cells).dictionary_encode()
        truths = pc.index_in(pc.utf8_lower(encoded.dictionary), pa.array(["false", "true"]))
        if not truths.null_count:
            column = _series(truths.cast(pa.bool_()).take(encoded.indices))
            return column.astype("boolean") if encoded.null_count else column
        dates = self._dates(encoded)
        return self._merged(encoded) if dates is None else dates

    def _dates(self, encoded: Any) -> pd.Series | None:
        distinct = encoded.dictionary.to_pylist()
        times = written_dates(self.name, distinct, self.date_format, self.notes)
        return None if times is None else _series(pa.array(times).take(encoded.indices))

    def _from_numbers(self, column: pd.Series) -> pd.Series:
        if not isinstance(column.dtype, np.dtype):
            gaps = column.hasnans or column.dtype.kind == "f"
            exact = getattr(column.dtype, "numpy_dtype", np.dtype(np.float64))
            dtype = np.result_type(exact, np.float32) if gaps else exact
            column = pd.Series(column.to_numpy(dtype, na_value=np.nan if gaps else 0))
        if column.dtype == np.float16:
            column = column.astype(np.float32)  # pandas cannot index or sum the narrower type.
        if has_r_gaps(column):
            self.notes.add(f"In column {self.name!r}, {R_GAP} is R's NA, and is read as missing.")
            column = column.mask(column == R_GAP)
        if not self.codes.numbers:
            return column
        values = column.to_numpy()
        # In float32, -999.9 is not the float64 that the user typed.
        with np.errstate(over="ignore"):
            codes = np.array(self.codes.numbers, values.dtype if values.dtype.kind == "f" else None)
        return column.mask(np.isin(values, codes))

    def _labelled(self, column: pd.Series) -> pd.Series:
        """A factor if every value has a label. An age is a number, though 99 is "Refused"."""
        labels = level_names(self.labels)
        column = column.mask(column.isin([c for c in labels if labels[c] in self.codes.texts]))
        codes, values = pd.factorize(column, sort=True)
        named = {value: labels[value] for value in values if value in labels}
        if len(named) == len(values) > 0:
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(named.values())))
        gaps = [] if self.is_real else [v for v in named if PLACEHOLDER.fullmatch(named[v])]
        if named:
            meanings = ", ".join(f"{value:g} is {label!r}" for value, label in named.items())
            lost = f" Read as missing: {quoted(map(named.get, gaps))}." if gaps else ""
            self.notes.add(
                f"Column {self.name!r} is read as numbers, since only some of its values have "
                f"labels ({meanings[:200]}).{lost}"
            )
        return column.mask(column.isin(gaps))

    def _from_objects(self, column: pd.Series) -> pd.Series:
        found = pd.api.types.infer_dtype(column.dropna())
        if found == "boolean":
            return column.astype("boolean")
        if found in NUMBER_OBJECTS:
            return self._from_numbers(pd.Series(column.to_numpy(np.float64, na_value=np.nan)))
        if found == "timedelta":
            return self.values(pd.to_timedelta(column))
        cells = self._as_arrow(column)
        # Whole numbers turned into text, as by astype(str), are how people ask for a factor.
        if found == "string" and all_match(cells, r"^\d+$"):
            return _series(self._without_codes(cells))
        return self._from_text(cells)

    def _from_categories(self, column: pd.Series) -> pd.Series:
        names = [id_text(level) or "" for level in column.cat.categories]
        codes = column.cat.codes.to_numpy()
        spelling = self._spellings(names, np.bincount(codes + 1, minlength=len(names) + 1)[1:])
        # Declaring a factor is the way to keep a region "NA".
        gaps = SPELLINGS - {"NA", "na"}
        kept = [None if t in gaps or self.codes.covers(t) else spelling[t] for t in names]
        if kept == names and len(set(names)) == len(names):
            return column
        renumbered, levels = pd.factorize(np.array([*kept, None], dtype=object))
        dtype = pd.CategoricalDtype(list(levels), ordered=column.cat.ordered)
        return pd.Series(pd.Categorical.from_codes(renumbered[codes], dtype=dtype))

    def _as_arrow(self, column: Column) -> Any:
        if not isinstance(column, pd.Series):
            return column
        if isinstance(column.dtype, pd.StringDtype):
            return pa.array(column).cast(pa.string())
        values = (column.mask(column == R_GAP) if has_r_gaps(column) else column).tolist()
        for value in values:
            is_plain = isinstance(value, str | int | float | tuple)
            if not is_plain and (pd.api.types.is_list_like(value) or np.iscomplexobj(value)):
                raise InputError(
                    f"Column {self.name!r} holds {type(value).__name__} values. A cell must be "
                    "one real number, date or label: convert the column, or leave it out."
                )
        texts = [value if isinstance(value, str) else id_text(value) for value in values]
        # A file name in an unknown encoding can hold surrogates, which are not valid UTF-8.
        encoded = [text and text.encode(errors="backslashreplace") for text in texts]
        return pa.array(encoded, pa.string())

    def _cleaned(self, cells: Any, *, by_value: bool = True, compose: bool = True) -> Any:
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        cells = pc.utf8_trim_whitespace(cells)
        if compose and not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            encoded = cells.dictionary_encode()
            plain = [_composed(cell) for cell in encoded.dictionary.to_pylist()]
            cells = pa.array(plain, pa.string()).take(encoded.indices)
        cells = _without(cells, SPELLINGS | self.codes.texts)
        return self._without_codes(cells) if by_value else cells

    def _without_codes(self, cells: Any) -> Any:
        distinct = cells.unique().drop_null().to_pylist() if self.codes.texts else []
        return _without(cells, filter(self.codes.covers, distinct)) if distinct else cells

    def _merged(self, encoded: Any) -> pd.Series:
        distinct = encoded.dictionary
        # Where most cells differ they are identifiers, in which case may matter.
        if len(distinct) <= max(len(encoded) // 2, _FEW_LEVELS):
            names = distinct.to_pylist()
            counts = np.bincount(encoded.indices.drop_null().to_numpy(), minlength=len(names))
            distinct = pa.array(map(self._spellings(names, counts).get, names), pa.string())
        return _series(distinct.take(encoded.indices))

    def _spellings(self, names: Sequence[str], counts: Any) -> dict[str, str]:
        """Map levels that differ only in case or spacing to their commonest spelling."""
        groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for name, count in sorted(zip(names, counts, strict=True)):
            groups[" ".join(_composed(name).casefold().split())][name] += count
        spelling = {name: name for name in names}
        for key, group in (item for item in groups.items() if len(item[1]) > 1):
            is_mixed = any(not name.isupper() and not name.islower() for name in group)
            if is_mixed and re.fullmatch(r"(([a-z])[/|]?\2)+", key):
                self.notes.add(
                    f"In column {self.name!r}, {quoted(group)} look like genotypes, so they stay "
                    "separate levels. If they are one level, spell them alike."
                )
                continue
            commonest = group.most_common(1)[0][0]
            spelling |= dict.fromkeys(group, commonest)
            shown = private if len(groups) > _FEW_LEVELS else str  # Many levels may be people.
            self.notes.add(
                f"In column {self.name!r}, {shown(quoted(group))} differ only in case or spaces "
                f"and are read as one level, {shown(repr(commonest))}."
            )
        return spelling


def level_names(labels: Mapping[Any, str]) -> dict[Any, str]:
    """A file's label for each code, with the code added where two share one."""
    texts = {code: label.strip() for code, label in labels.items() if label.strip()}
    uses = Counter(texts.values())
    return {c: text if uses[text] == 1 else f"{text} ({id_text(c)})" for c, text in texts.items()}


def _without(cells: Any, gaps: Iterable[str]) -> Any:
    return pc.if_else(pc.is_in(cells, pa.array(gaps, pa.string())), None, cells)


def _composed(cell: str) -> str:
    """Text without invisible differences: macOS's separate accents, a web page's spaces."""
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ")


def from_arrow(column: Any) -> pd.Series:
    """A typed Arrow column in pandas, without rounding the integers of a column with gaps."""
    if pa.types.is_dictionary(column.type) and pa.types.is_unsigned_integer(column.type.index_type):
        # These are polars' factors, which pyarrow converts only from version 22 on.
        column = column.cast(pa.dictionary(pa.int64(), column.type.value_type, column.type.ordered))
    return _series(column, integer_object_nulls=True, date_as_object=False)


def _series(array: Any, **options: bool) -> pd.Series:
    return cast(pd.Series, array.to_pandas(**options))
