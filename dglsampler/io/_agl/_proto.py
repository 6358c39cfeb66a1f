"""AGL's GraphFeature message, in a pool of its own so that it cannot clash with AGL's copy."""

from __future__ import annotations

import enum
import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

MAX_RECORD_BYTES = 64 << 20


class RecordError(ValueError):
    """A GraphFeature record is malformed, inconsistent or too large."""


class DType(enum.IntEnum):
    """AGL's names and numbers for value types."""

    UNKNOWN = 0
    INT8 = 1
    UINT16 = 2
    INT16 = 3
    UINT32 = 4
    INT32 = 5
    UINT64 = 6
    INT64 = 7
    FLOAT = 8
    DOUBLE = 9
    STR = 10
    UINT8 = 11
    BF16 = 12
    FP16 = 13


_PACKAGE = "agl.proto.graph_feature"
# Fields are (number, name, type, role). A role is "repeated", "map" (from strings), "optional",
# "" for a plain field, or the name of the field's oneof.
_MESSAGES: dict[str, list[tuple[int, str, str, str]]] = {
    "Int64List": [(1, "value", "int64", "repeated")],
    "FloatList": [(1, "value", "float", "repeated")],
    "Float64List": [(1, "value", "double", "repeated")],
    "BytesList": [(1, "value", "bytes", "repeated")],
    "IDs": [
        (1, "str", "BytesList", "ids"),
        (2, "u64", "Int64List", "ids"),
        (3, "inum", "int32", "optional"),
    ],
    "Features": [
        (1, "dfs", "Features.DenseFeatures", "map"),
        (2, "sp_kvs", "Features.SparseKVFeatures", "map"),
        (3, "sp_ks", "Features.SparseKFeatures", "map"),
    ],
    "Features.DenseFeatures": [
        (1, "dim", "int32", ""),
        (2, "f32s", "FloatList", "df"),
        (3, "f64s", "Float64List", "df"),
        (4, "i64s", "Int64List", "df"),
        (5, "raws", "BytesList", "df"),
    ],
    "Features.SparseKVFeatures": [
        (1, "lens", "Int64List", ""),
        (2, "keys", "Int64List", ""),
        (3, "f32s", "FloatList", "values"),
        (4, "f64s", "Float64List", "values"),
        (5, "i64s", "Int64List", "values"),
    ],
    "Features.SparseKFeatures": [
        (1, "lens", "Int64List", ""),
        (2, "i64s", "Int64List", "keys"),
        (3, "raws", "BytesList", "keys"),
    ],
    "Nodes": [(1, "nids", "IDs", ""), (2, "features", "Features", "")],
    "Edges": [
        (1, "eids", "IDs", ""),
        (2, "csr", "Edges.CSR", "nbrs"),
        (3, "coo", "Edges.COO", "nbrs"),
        (4, "n1_name", "string", ""),
        (5, "n2_name", "string", ""),
        (6, "features", "Features", ""),
    ],
    "Edges.CSR": [(1, "indptr", "Int64List", ""), (2, "nbrs_indices", "Int64List", "")],
    "Edges.COO": [(2, "n1_indices", "Int64List", ""), (3, "n2_indices", "Int64List", "")],
    "GraphFeature": [
        (1, "nodes", "Nodes", "map"),
        (2, "edges", "Edges", "map"),
        (3, "root", "GraphFeature.Root", ""),
    ],
    "GraphFeature.Root": [
        (1, "nidx", "GraphFeature.Root.OneItem", "root"),
        (2, "eidx", "GraphFeature.Root.OneItem", "root"),
        (3, "subgraph", "GraphFeature.Root.MultiItems", "root"),
    ],
    "GraphFeature.Root.OneItem": [(1, "idx", "int64", ""), (2, "name", "string", "")],
    "GraphFeature.Root.MultiItems": [
        (1, "is_node", "bool", ""),
        (2, "indices", "Int64List", "map"),
    ],
}


@functools.cache
def message_class() -> Any:
    """The class of `agl.proto.graph_feature.GraphFeature`."""
    file = descriptor_pb2.FileDescriptorProto(
        name="agl/proto/graph_feature.proto", package=_PACKAGE, syntax="proto3"
    )
    dtypes = file.enum_type.add(name="DType")
    for dtype in DType:
        dtypes.value.add(name=dtype.name, number=dtype.value)
    siblings = {"": file.message_type}
    for path, fields in _MESSAGES.items():
        parent, _, name = path.rpartition(".")
        message = siblings[parent].add(name=name)
        siblings[path] = message.nested_type
        for field in fields:
            _add_field(message, path, *field)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.GraphFeature"))


def _add_field(message: Any, path: str, number: int, name: str, kind: str, role: str) -> None:
    if role == "map":
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(entry, path, 1, "key", "string", "")
        _add_field(entry, path, 2, "value", kind, "")
        kind, role = f"{path}.{entry.name}", "repeated"
    field = message.field.add(name=name, number=number)
    field.label = field.LABEL_REPEATED if role == "repeated" else field.LABEL_OPTIONAL
    if kind[0].isupper():
        field.type, field.type_name = field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
    else:
        field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    if role == "optional":
        field.proto3_optional, role = True, f"_{name}"
    if role not in ("", "repeated"):
        if role not in [oneof.name for oneof in message.oneof_decl]:
            message.oneof_decl.add(name=role)
        field.oneof_index = len(message.oneof_decl) - 1
