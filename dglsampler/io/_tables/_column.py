"""A feature column: what kind it is, and what becomes of its empty cells."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from dglsampler.io._tables._cells import is_list, is_text, to_numpy
from dglsampler.io._tables._numbers import LOOKS_NUMERIC, Layout, Numbers
from dglsampler.io._tables._options import BadCell, Options
from dglsampler.io._tables._times import Times, looks_like_date
from dglsampler.io._tables._words import SPLITS, Categories, Split, Text

Parser = Numbers | Times | Categories | Text | Split

_SAMPLE = 1000
_WORD_KINDS = ("category", "text")
_BOOLEANS = ("true", "false", "yes", "no")
_DAY_COUNT = re.compile(r"[34]\d{4}(\.\d+)?")  # 1982 to 2036
_GROUPED_BY_POINTS = re.compile(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)")
_ABSENT = [
    spelling
    for word in ("", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "NaN", "NaT", "null", "none")
    for spelling in dict.fromkeys((word, word.upper(), word.title()))
]
_PREFERENCES = {
    "whole": re.compile(r"labels?"),
    "float": re.compile(r"weights?"),
    "bool": re.compile(r"(.*_)?mask"),
    "exact": re.compile(r"(.*_)?(time|timestamp|ts|date|datetime)|.*_at"),
}


class Column:
    """Read twice: `scan` sees every piece and `layout` decides, then `convert` sees them again.

    Rows in errors count from the start of the table.
    """

    def __init__(self, name: str, options: Options, delimiter: str | None) -> None:
        self.name = name
        self.left_out: str | None = None
        """Why the column gives no field, if it gives none."""
        self._options = options
        self._delimiter = delimiter
        self._kind = options.columns.get(name)
        matches = (key for key, pattern in _PREFERENCES.items() if pattern.fullmatch(name))
        self._prefer = None if options.as_dgl else next(matches, None)
        self._parser: Parser | None = None
        self._first_gap: int | None = None
        self._doubt: BadCell | None = None

    def scan(self, values: Any, start: int) -> None:
        if self.left_out:
            return
        if self._parser is None:
            sample, rows = self._present(values)
            if len(sample):
                try:
                    self._parser = self._choose(sample[:_SAMPLE])
                except BadCell as error:
                    raise _moved(error, rows, start) from None
        present, rows = self._present(values)
        if rows is not None and self._first_gap is None:
            self._first_gap = start + int(np.argmax(np.append(rows, -1) != range(len(rows) + 1)))
        if self._parser is None or not len(present):
            return
        try:
            self._parser.scan(present)
        except BadCell as error:
            raise _moved(error, rows, start) from None
        if isinstance(self._parser, Times) and self._parser.doubt and not self._doubt:
            self._doubt = _moved(self._parser.doubt, rows, start)

    def _present(self, values: Any) -> tuple[Any, np.ndarray | None]:
        """The cells that hold a value, and their positions unless that is all of them."""
        absent = values.is_null(nan_is_null=self._prefer == "whole")
        if is_text(values):
            values = values.cast(pa.large_string())
            keeps_words = isinstance(self._parser, Categories | Text) or self._kind in _WORD_KINDS
            spellings = pa.array([""] if keeps_words else _ABSENT, values.type)
            absent = pc.or_(absent, pc.is_in(values, spellings))
        if not absent.true_count:
            return values, None
        return values.filter(pc.invert(absent)), np.flatnonzero(~to_numpy(absent))

    def _choose(self, sample: Any) -> Parser | None:
        name, kind, options = self.name, self._kind, self._options
        cells = sample.to_pylist() if is_text(sample) else []

        def most(test: Callable[[str], object]) -> bool:
            return bool(cells) and 2 * sum(bool(test(cell)) for cell in cells) >= len(cells)

        if kind in _WORD_KINDS:
            return Text(name) if kind == "text" else Categories(name, guessed=False)
        is_time = pa.types.is_timestamp(sample.type) or pa.types.is_date(sample.type)
        if is_time or most(looks_like_date):
            if kind not in (None, "time"):
                raise BadCell(0, f"holds dates, which cannot have the kind {kind}")
            return Times(name, options.dates)
        if cells:
            numeric = most(LOOKS_NUMERIC.match) or most(lambda cell: cell.lower() in _BOOLEANS)
        else:
            leaf = sample
            while is_list(leaf):
                leaf = leaf.flatten()
            numeric = bool(re.match("u?int|(half)?float|double|decimal|bool", str(leaf.type)))
        if kind is None and not numeric and cells and not options.as_dgl:
            if self._prefer == "whole":
                return Categories(name, guessed=True)
            if name == "split" and most(lambda cell: cell.lower() in sum(SPLITS.values(), ())):
                return Split()
        if kind is None and not numeric and self._prefer is None:
            what = "text" if cells else str(sample.type)
            self.left_out = f"it holds {what}; give it the kind category, text or skip"
            return None
        prefer = "exact" if kind == "time" else self._prefer
        kind = "vector" if options.as_dgl and kind is None else kind
        if kind is None:
            self._refuse_doubtful_numbers(cells)
        return Numbers(name, sample, kind, prefer, options.decimal or ".")

    def _refuse_doubtful_numbers(self, cells: list[str]) -> None:
        """Spreadsheets write some values as numbers that mean something else to a program."""
        if cells and self._prefer == "exact" and all(map(_DAY_COUNT.fullmatch, cells)):
            raise BadCell(
                0,
                f"{cells[0]!r} may be a spreadsheet's count of days; format the cells as dates, "
                "or give the column the kind time with the option columns to keep the numbers",
            )
        if self._delimiter == ";" and self._options.decimal is None:
            pointed = [index for index, cell in enumerate(cells) if "." in cell]
            if pointed and all(map(_GROUPED_BY_POINTS.fullmatch, cells)):
                raise BadCell(
                    pointed[0],
                    f"the point in {cells[pointed[0]]!r} may separate thousands; remove it, or "
                    "set the option decimal to '.'",
                )

    def layout(self) -> Layout:
        """The fields that the column gives, each with the shape of a row and the dtype."""
        self._layout: Layout = {}
        if self._parser is None:
            if self._first_gap is not None:
                self.left_out = self.left_out or "it is empty"
            return self._layout
        if isinstance(self._parser, Times) and self._doubt and not self._parser.settled:
            raise self._doubt
        self._layout = self._parser.layout()
        if self._first_gap is None:
            return self._layout
        shape, dtype = self._layout.get(self.name, ((), torch.bool))
        is_label = self._prefer == "whole" and dtype == torch.int64 and shape == ()
        if is_label or isinstance(self._parser, Categories):
            self._fill = -1.0
        elif isinstance(self._parser, Text | Split):
            self._fill = 0.0
        elif self._options.missing is None:
            raise BadCell(
                self._first_gap,
                "the value is missing; fill it in, or set the option missing to a number or nan",
            )
        else:
            self._fill = float(self._options.missing)
            if not _holds(dtype, self._fill):
                wide = isinstance(self._parser, Times) or self._prefer == "exact"
                self._layout[self.name] = (shape, torch.float64 if wide else torch.float32)
        return self._layout

    def convert(self, values: Any) -> dict[str, Tensor]:
        assert self._parser is not None
        present, rows = self._present(values)
        parsed = self._parser.convert(present) if len(present) else {}
        fields = {}
        for name, (shape, dtype) in self._layout.items():
            if rows is None:
                fields[name] = parsed[name].to(dtype)
                continue
            fill = self._fill if name == self.name else 0
            fields[name] = torch.full((len(values), *shape), fill, dtype=dtype, device="cpu")
            if len(present):
                fields[name][torch.from_numpy(rows)] = parsed[name].to(dtype)
        return fields


def _moved(error: BadCell, rows: np.ndarray | None, start: int) -> BadCell:
    return BadCell(start + (error.index if rows is None else int(rows[error.index])), error.problem)


def _holds(dtype: torch.dtype, value: float) -> bool:
    if dtype.is_floating_point:
        return not math.isfinite(value) or abs(value) <= torch.finfo(dtype).max
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return value.is_integer() and low <= value <= high
