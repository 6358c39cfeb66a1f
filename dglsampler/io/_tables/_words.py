"""Columns of words: categories, free text, and the names of a data set's splits."""

from __future__ import annotations

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from dglsampler.io._tables._cells import cast, reject, text_tensor, text_width, to_numpy
from dglsampler.io._tables._numbers import Layout

SPLITS = {
    "train_mask": ("train", "training"),
    "val_mask": ("val", "valid", "validation", "dev"),
    "test_mask": ("test", "testing"),
}


def _strings(values: Any) -> Any:
    return cast(values, pa.large_string(), "is not text")


class Text:
    def __init__(self, name: str) -> None:
        self._name = name
        self._width = 1

    def scan(self, values: Any) -> None:
        self._width = max(self._width, text_width(_strings(values)))

    def layout(self) -> Layout:
        return {self._name: ((self._width,), torch.uint8)}

    def convert(self, values: Any) -> dict[str, Tensor]:
        return {self._name: text_tensor(_strings(values), self._width)}


class Categories:
    """Codes in the sorted order of the words, and the words themselves under NAME.text."""

    def __init__(self, name: str, guessed: bool) -> None:
        self._name = name
        self._guessed = guessed
        self._text = Text(f"{name}.text")
        self._words: dict[str, str] = {}

    def scan(self, values: Any) -> None:
        values = _strings(values)
        self._text.scan(values)
        for word in values.unique().to_pylist():
            key = unicodedata.normalize("NFKC", word).casefold() if self._guessed else word
            twin = self._words.setdefault(key.rstrip(".") if self._guessed else key, word)
            if twin != word:
                problem = f"looks like {twin!r}; spell them alike, or give the kind category"
                reject(values, pc.equal(values, word), f"{problem} with the option columns")

    def layout(self) -> Layout:
        self._sorted = pa.array(sorted(self._words.values()), pa.large_string())
        return {self._name: ((), torch.int64), **self._text.layout()}

    def convert(self, values: Any) -> dict[str, Tensor]:
        codes = to_numpy(pc.index_in(_strings(values), self._sorted)).astype(np.int64)
        return {self._name: torch.from_numpy(codes), **self._text.convert(values)}


class Split:
    def scan(self, values: Any) -> None:
        unknown = ~sum(self.convert(values).values(), torch.zeros(1, dtype=torch.bool))
        reject(values, unknown.numpy(), "is not train, val or test; leave it empty for none")

    def layout(self) -> Layout:
        return dict.fromkeys(SPLITS, ((), torch.bool))

    def convert(self, values: Any) -> dict[str, Tensor]:
        words = pc.utf8_lower(_strings(values))
        return {
            mask: torch.from_numpy(to_numpy(pc.is_in(words, pa.array(names, words.type))))
            for mask, names in SPLITS.items()
        }
