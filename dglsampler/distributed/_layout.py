"""The names in a partition folder. docs/distributed.md describes the format."""

VERSION = 1
METADATA = "partition"
BOOK = "book"
BY_ID = "by-id"


def part_name(part: int) -> str:
    return f"part-{part}"


def edges_name(relation: int, direction: str) -> str:
    """The prefix of the arrays of one relation's edges: "in", "out" or "by-id"."""
    return f"edges/{relation}/{direction}/"


def field_name(field: int) -> str:
    return f"fields/{field}"
