"""A problem's key as the daemon makes it: defaults written out, packed and hashed. Whether the
problem can run at all is left to the daemon."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from .errors import InvalidError
from .problems import (
    Compute,
    Conv,
    DataType,
    Gemm,
    Message,
    Problem,
    Versions,
    kind_of,
    wire_values,
)

AnyProblem = TypeVar("AnyProblem", bound=Problem)

HASH_BYTES = 16
GEMM_ALIGNMENT, CONV_ALIGNMENT = 256, 16
USUAL_COMPUTE: dict[DataType, Compute] = {"fp64": "fp64", "int8": "int32"}
USUAL_OUTPUT = {"fp8_e4m3": "bf16", "fp8_e5m2": "bf16", "int8": "int32"}


def _alignment_class(name: str, alignment: int, most: int) -> int:
    if alignment & (alignment - 1):
        raise InvalidError(f"{name} is {alignment}; it must be a power of two")
    return most if alignment % most == 0 else min(alignment, 16)


def _compute(given: Compute | None, data: DataType) -> Compute:
    return given or USUAL_COMPUTE.get(data, "fp32")


def _gemm_layouts(gemm: Gemm) -> dict[str, int]:
    shapes = {
        "a": (gemm.k, gemm.m) if gemm.trans_a else (gemm.m, gemm.k),
        "b": (gemm.n, gemm.k) if gemm.trans_b else (gemm.k, gemm.n),
        "c": (gemm.m, gemm.n),
    }
    made: dict[str, int] = {}
    for operand, (rows, columns) in shapes.items():
        made[f"ld{operand}"] = ld = getattr(gemm, f"ld{operand}") or rows
        stride = getattr(gemm, f"stride_{operand}") or ld * columns
        made[f"stride_{operand}"] = stride if gemm.batch > 1 else 0
    made["ldd"] = gemm.ldd or made["ldc"]
    as_c = made["stride_c"] if made["ldd"] == made["ldc"] and made["stride_c"] > 0 else 0
    made["stride_d"] = (gemm.stride_d or as_c or made["ldd"] * gemm.n) if gemm.batch > 1 else 0
    return made


def _gemm_alignments(gemm: Gemm, out_of_place: bool) -> dict[str, int]:
    given = {f"align_{x}": getattr(gemm, f"align_{x}") for x in ("a", "b", "c", "d", "bias")}
    if not out_of_place:  # one buffer, so naming either names both
        given.update(align_c=gemm.align_c or gemm.align_d, align_d=gemm.align_d or gemm.align_c)
    unused = {"align_bias"} if gemm.epilogue in ("none", "relu", "gelu") else set()
    return {
        name: 0 if name in unused else _alignment_class(name, value, GEMM_ALIGNMENT)
        for name, value in given.items()
    }


def _c_type(given: DataType | None, output: str) -> str | None:
    """Only an FP8 output has a C of another type than its own."""
    if output.startswith("fp8"):
        return given or "bf16"
    return None if given == output else given


def _gemm_defaults(gemm: Gemm) -> dict[str, Any]:
    output = gemm.d_type or gemm.c_type or USUAL_OUTPUT.get(gemm.a_type, gemm.a_type)
    out_of_place = gemm.out_of_place or output.startswith("fp8")
    return {
        "b_type": gemm.b_type or gemm.a_type,
        "c_type": _c_type(gemm.c_type, output),
        "d_type": output,
        "scaled": gemm.scaled or gemm.a_scaling != "tensor",
        "compute": _compute(gemm.compute, gemm.a_type),
        "batch": gemm.batch or 1,
        "beta_nonzero": gemm.beta_nonzero or gemm.device_scalars,
        "out_of_place": out_of_place,
        **_gemm_layouts(gemm),
        **_gemm_alignments(gemm, out_of_place),
    }


def _spatial(name: str, given: Sequence[int], dimensions: int) -> list[int]:
    """One value for each dimension, after a height of one has been added to a 1-D problem."""
    neutral = 0 if name == "pad" else 1
    if len(given) not in (0, 1, dimensions):
        raise InvalidError(f"{name} has {len(given)} values, but input has {dimensions}")
    values = given if len(given) == dimensions else list(given or [0]) * dimensions
    if name in ("input", "filter") and min(values) < 1:
        raise InvalidError(f"{name} is {list(given)}; each size must be at least 1")
    return [neutral] * (dimensions == 1) + [value or neutral for value in values]


def _conv_defaults(conv: Conv) -> dict[str, Any]:
    if not 1 <= len(conv.input) <= 3:
        raise InvalidError(f"input has {len(conv.input)} sizes; it must have 1 to 3")
    made: dict[str, Any] = {
        "groups": conv.groups or 1,
        "compute": _compute(conv.compute, conv.dtype),
    }
    for name in ("input", "filter", "pad", "stride", "dilation"):
        made[name] = _spatial(name, getattr(conv, name), len(conv.input))
    for name in ("align_x", "align_w", "align_y"):
        made[name] = _alignment_class(name, getattr(conv, name), CONV_ALIGNMENT)
    return made


def normalise(problem: AnyProblem) -> AnyProblem:
    """The problem with every default written out. Two are the same problem if these are equal."""
    kind_of(problem)
    defaults = _gemm_defaults(problem) if isinstance(problem, Gemm) else _conv_defaults(problem)
    return replace(problem, **defaults)


def _normalise_versions(versions: Versions, problem: Problem) -> Versions:
    if versions.cublaslt < 10000:
        raise InvalidError(f"{versions.cublaslt} is not a cuBLASLt version (13.1.0 is 130100)")
    if isinstance(problem, Conv) and not versions.cudnn:
        raise InvalidError("the cuDNN version is missing")
    return Versions(
        cuda_major=versions.cuda_major or versions.cublaslt // 10000,
        cublaslt=versions.cublaslt,
        cudnn=versions.cudnn if isinstance(problem, Conv) else 0,
    )


def _varint(number: int) -> bytes:
    number %= 2**64
    packed = bytearray()
    while number >= 0x80:
        packed.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*packed, number])


def _delimited(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _pack(message: Message) -> bytes:
    return b"".join(
        _delimited(number, b"".join(map(_varint, value)))
        if isinstance(value, tuple)
        else _varint(number << 3) + _varint(value)
        for _, number, value in sorted(wire_values(message), key=lambda each: each[1])
    )


def key_bytes(problem: Problem, versions: Versions) -> bytes:
    """The canonical Key message."""
    kind = _delimited(kind_of(problem)[1], _pack(normalise(problem)))
    return _delimited(1, _pack(_normalise_versions(versions, problem))) + _delimited(2, kind)


def key_hash(problem: Problem, versions: Versions) -> str:
    """The 32 hexadecimal digits under which the problem's result is stored."""
    return hashlib.sha256(key_bytes(problem, versions)).digest()[:HASH_BYTES].hex()
