"""Python's CSV parser, made fit for cells that hold vectors or whole records."""

import csv


def allow_long_cells() -> None:
    """The parser's limit, 128 KiB by default, can only be set for the whole process."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
