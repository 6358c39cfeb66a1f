"""TF-GNN's SamplingSpec message, and conversion between it and our ops.

The message lives in a pool of its own, so it cannot clash with tensorflow_gnn's copy.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, unknown_fields

from dglsampler.sampling.spec._ops import SamplingOp, SamplingStrategy, SeedOp, SymmetricLinkSeedOp

_PACKAGE = "tensorflow_gnn.sampler"
_STRATEGY_FIELD = 5

# The proto has no field for direction. A comment or an unknown field would be dropped by any
# tool that reads and rewrites the file, reversing the walk; the seed op's name is kept by all.
IN_MARK = " (edge_dir=in)"


@functools.cache
def message_class() -> Any:
    """The class of `tensorflow_gnn.sampler.SamplingSpec`."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="tensorflow_gnn/sampler/sampling_spec.proto", package=_PACKAGE, syntax="proto2"
    )
    strategies = file.enum_type.add(name="SamplingStrategy")
    for strategy in SamplingStrategy:
        strategies.value.add(name=strategy.name, number=strategy.value)

    def declare(name: str, reserved: Sequence[int], *fields: tuple[int, str, Any]) -> Any:
        message = file.message_type.add(name=name)
        for number in reserved:
            message.reserved_range.add(start=number, end=number + 1)
        for number, field_name, kind in fields:
            repeated = field_name in ("sampling_ops", "input_op_names")
            label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            entry = message.field.add(name=field_name, number=number, label=label)
            if isinstance(kind, str):
                entry.type = field.TYPE_ENUM if kind == strategies.name else field.TYPE_MESSAGE
                entry.type_name = f".{_PACKAGE}.{kind}"
            else:
                entry.type = kind
        return message

    text = field.TYPE_STRING
    declare("SeedOp", (3, 4), (1, "op_name", text), (2, "node_set_name", text))
    declare("SymmetricLinkSeedOp", (), (1, "op_name", text))
    declare(
        "SamplingOp",
        (6,),
        (1, "op_name", text),
        (2, "input_op_names", text),
        (3, "edge_set_name", text),
        (4, "sample_size", field.TYPE_INT32),
        (_STRATEGY_FIELD, "strategy", strategies.name),
    )
    spec = declare(
        "SamplingSpec",
        (3, 4),
        (1, "seed_op", "SeedOp"),
        (5, "symmetric_link_seed_op", "SymmetricLinkSeedOp"),
        (2, "sampling_ops", "SamplingOp"),
    )
    spec.oneof_decl.add(name="seed_type")
    spec.field[0].oneof_index = spec.field[1].oneof_index = 0

    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.SamplingSpec"))


def write_message(
    seed: SeedOp | SymmetricLinkSeedOp, ops: Sequence[SamplingOp], edge_dir: str
) -> Any:
    """Make the message, with an inward direction marked on the seed op's name."""
    if edge_dir == "in":
        seed, ops = _rename_seed(seed, ops, seed.op_name + IN_MARK)
    seed_field = "seed_op" if isinstance(seed, SeedOp) else "symmetric_link_seed_op"
    return message_class()(
        **{seed_field: dataclasses.asdict(seed)},
        sampling_ops=[{**dataclasses.asdict(op), "strategy": int(op.strategy)} for op in ops],
    )


def read_message(message: Any) -> tuple[SeedOp | SymmetricLinkSeedOp, Sequence[SamplingOp], bool]:
    """Return the seed op, the sampling ops, and whether the message is marked as inward."""
    seed: SeedOp | SymmetricLinkSeedOp
    if message.HasField("seed_op"):
        seed = SeedOp(message.seed_op.op_name, message.seed_op.node_set_name)
    elif message.HasField("symmetric_link_seed_op"):
        seed = SymmetricLinkSeedOp(message.symmetric_link_seed_op.op_name)
    else:
        raise ValueError("The spec has no seed: it needs a seed_op or a symmetric_link_seed_op.")
    ops = [_read_op(op) for op in message.sampling_ops]
    if isinstance(seed.op_name, str) and seed.op_name.endswith(IN_MARK):
        return *_rename_seed(seed, ops, seed.op_name.removesuffix(IN_MARK)), True
    return seed, ops, False


def _read_op(op: Any) -> SamplingOp:
    if not op.HasField("sample_size"):
        raise ValueError(f"Op {op.op_name!r} has no sample_size; give a count, or -1 for all.")
    # proto2 files an unknown enum number under unknown fields, and would then report TOP_K.
    for unknown in unknown_fields.UnknownFieldSet(op):
        if unknown.field_number == _STRATEGY_FIELD:
            raise ValueError(f"Op {op.op_name!r} has the unknown strategy {unknown.data!r}.")
    inputs, strategy = tuple(op.input_op_names), SamplingStrategy(op.strategy)
    return SamplingOp(op.op_name, inputs, op.edge_set_name, op.sample_size, strategy)


def _rename_seed(
    seed: SeedOp | SymmetricLinkSeedOp, ops: Sequence[SamplingOp], name: str
) -> tuple[SeedOp | SymmetricLinkSeedOp, Sequence[SamplingOp]]:
    def renamed(op: SamplingOp) -> SamplingOp:
        inputs = tuple(name if source == seed.op_name else source for source in op.input_op_names)
        return dataclasses.replace(op, input_op_names=inputs)

    return dataclasses.replace(seed, op_name=name), [renamed(op) for op in ops]
