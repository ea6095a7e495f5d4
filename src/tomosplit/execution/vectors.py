"""Sixteen float32 values as one number in numba kernels, with +, - and *.

numba vectorises only long, plain loops. These let a kernel say what stays in a register, and LLVM maps them onto
whatever vector instructions the processor has. Nothing checks an index, so arrays need `WIDTH` values to spare.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as typed_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

# numba's annotations take an intrinsic's first parameter for one that its callers pass.
intrinsic: Any = typed_intrinsic

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def zeros(count: int) -> np.ndarray:
    """`count` float32 zeros that start on a cache line, where a vector is read twice as fast as across two."""
    spare = np.zeros(count + WIDTH, np.float32)
    first = -spare.ctypes.data // 4 % WIDTH
    return spare[first : first + count]


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(first, _VECTOR.as_pointer())


def _everywhere(builder: Any, kind: Any, value: Any) -> Any:
    first = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """array[index : index + WIDTH]."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return vector(array, types.intp), code


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """array[index : index + WIDTH] = value."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, vector), code


@intrinsic
def repeated(typing: Any, number: Any) -> Any:
    """A vector with the number in every place."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _everywhere(builder, _VECTOR, values[0])

    return vector(types.float32), code


@intrinsic
def between(typing: Any, start: Any, stop: Any) -> Any:
    """1 in the places from `start` up to `stop`, and 0 in the others."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _INDICES(list(range(WIDTH)))
        low, high = (_everywhere(builder, _INDICES, value) for value in values)
        inside = builder.and_(builder.icmp_signed(">=", places, low), builder.icmp_signed("<", places, high))
        return builder.select(inside, _VECTOR([1.0] * WIDTH), _VECTOR(None))

    return vector(types.int32, types.int32), code


@intrinsic
def hat(typing: Any, distance: Any) -> Any:
    """max(0, 1 - |distance|), the weight of linear interpolation."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        size = builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{WIDTH}f32"), values)
        weight, zero = builder.fsub(_VECTOR([1.0] * WIDTH), size), _VECTOR(None)
        return builder.select(builder.fcmp_ordered(">", weight, zero), weight, zero)

    return vector(vector), code


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def typed(context: Any) -> Any:
        return lambda first, second: vector if first == second == vector else None

    @lower_builtin(operation, _VectorType, _VectorType)
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=["fast"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
