"""Columns of dates and times, read as seconds since 1970 in UTC."""

from __future__ import annotations

import functools
import re
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from dglsampler.io._tables._cells import is_text, to_numpy, try_cast
from dglsampler.io._tables._numbers import Layout
from dglsampler.io._tables._options import BadCell

_MONTHS = "january february march april may june july august september october november december"
_DATE_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2(?P<year>\d{4})",
        r"(?P<day>\d\d?)(st|nd|rd|th|\.)?[- ](?P<month>[a-z]{3,9})\.?,?[- ](?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(st|nd|rd|th)?,? (?P<year>\d{4})",
    )
]
_CLOCK = re.compile(
    r"(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*([ap]m)?"
    r"\s*(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
_MICROSECONDS = 1_000_000
_NOT_A_TIME = "is not a date or time that can be read; write it as 2024-03-25 or 2024-03-25 14:30"


def looks_like_date(cell: str) -> bool:
    return any(form.match(cell) for form in _DATE_FORMS)


class Times:
    """Day and month are told apart by the whole column, never cell by cell."""

    def __init__(self, name: str, order: str | None) -> None:
        self._name = name
        self._order = order
        self._zoned: bool | None = None
        self._whole = True
        self.doubt: BadCell | None = None
        """A cell of the last piece that reads both ways, while nothing has settled the order."""

    @property
    def settled(self) -> bool:
        return self._order is not None

    def scan(self, values: Any) -> None:
        self.doubt = None
        times = self._parse(values)
        self._whole = self._whole and not (times % _MICROSECONDS).any()

    def layout(self) -> Layout:
        return {self._name: ((), torch.int64 if self._whole else torch.float64)}

    def convert(self, values: Any) -> dict[str, Tensor]:
        times = self._parse(values)
        seconds = times // _MICROSECONDS if self._whole else times / _MICROSECONDS
        return {self._name: torch.from_numpy(seconds)}

    def _parse(self, values: Any) -> np.ndarray:
        if not is_text(values):
            if not (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
                raise BadCell(0, f"expected dates or times, got {values.type}")
            return to_numpy(values.cast(pa.timestamp("us"), safe=False).cast(pa.int64()))
        for zoned in (False, True):
            times = try_cast(values, pa.timestamp("us", "UTC" if zoned else None))
            if times is not None and self._zoned in (None, zoned):
                self._zoned = zoned
                return to_numpy(times.cast(pa.int64()))
        encoded = pc.dictionary_encode(values)
        codes, parsed = to_numpy(encoded.indices), []
        for code, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                time, doubtful = self._parse_cell(cell)
            except ValueError as error:
                raise BadCell(int((codes == code).argmax()), f"{cell[:60]!r} {error}") from None
            if doubtful and self.doubt is None:
                self.doubt = BadCell(
                    int((codes == code).argmax()),
                    f"{cell!r} may have the day or the month first; set the option dates to "
                    "'dmy' or 'mdy'",
                )
            parsed.append(time)
        return np.array(parsed, np.int64)[codes]

    def _parse_cell(self, cell: str) -> tuple[int, bool]:
        found = next(filter(None, (form.match(cell) for form in _DATE_FORMS)), None)
        clock = found and _CLOCK.fullmatch(cell, found.end())
        if not found or not clock:
            raise ValueError(_NOT_A_TIME)
        parts, doubtful = found.groupdict(), False
        if "first" in parts:
            first, second = int(parts["first"]), int(parts["second"])
            if self._order is None and max(first, second) > 12:
                self._order = "dmy" if first > 12 else "mdy"
            doubtful = self._order is None and first != second
            names = ("month", "day") if self._order == "mdy" else ("day", "month")
            parts.update(zip(names, (parts["first"], parts["second"]), strict=True))
        try:
            days = _days(parts["year"], parts["month"], parts["day"])
        except ValueError:
            order = f" in the column's order, {self._order}" if "first" in parts else ""
            raise ValueError(f"is not a day of the calendar{order}") from None
        if clock[1] is not None:
            if self._zoned not in (None, clock[6] is not None):
                raise ValueError("and an earlier time differ in having a time zone; give all one")
            self._zoned = clock[6] is not None
        return days * 86400 * _MICROSECONDS + _time_of_day(*clock.groups(default="")), doubtful


@functools.lru_cache(maxsize=1 << 16)
def _days(year: str, month: str, day: str) -> int:
    if not month.isdigit():
        month = str(1 + [name.startswith(month.lower()) for name in _MONTHS.split()].index(True))
    return (date(int(year), int(month), int(day)) - date(1970, 1, 1)).days


def _time_of_day(hour: str, minute: str, second: str, fraction: str, half: str, zone: str) -> int:
    hours, minutes, seconds = (int(part or 0) for part in (hour, minute, second))
    if hours > (12 if half else 23) or minutes > 59 or seconds > 60:
        raise ValueError("is not a time of day")
    if half:
        hours = hours % 12 + (12 if half.lower() == "pm" else 0)
    if zone[:1] in ("+", "-"):
        offset = int(zone[1:3]) * 60 + int(zone[3:].lstrip(":") or 0)
        minutes -= offset if zone[0] == "+" else -offset
    return ((hours * 60 + minutes) * 60 + seconds) * _MICROSECONDS + int(fraction[:6].ljust(6, "0"))
