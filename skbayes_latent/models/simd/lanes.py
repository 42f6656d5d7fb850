"""Eight walkers in one number: a SIMD type for numba.

The kernels are written as scalar code for one walker. Each of their numbers is a `Lanes`, a
vector of eight floats, so eight walkers or draws advance for the price of one. A plain inner loop
of eight is too short for LLVM to vectorise. Outside the kernels the same data is a float array
whose last axis has length eight.

This file holds all use of numba's private API for code generation.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

from skbayes_latent._typing import Floats
from skbayes_latent.models.simd.compiler import helper, inner

WIDTH = 8
ROUNDER = 1.5 * 2**52
"""Adding this rounds a float to a whole number."""

type Lanes = Any
type LaneArray = Any

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)


class LanesType(types.Type):
    pass


class MaskType(types.Type):
    pass


_LANES, _MASK = LanesType("lanes"), MaskType("mask")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """A vector in registers; in memory a packed struct, since NumPy does not align to 64 bytes."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)

    def get_data_type(self) -> Any:
        return ir.LiteralStructType([_VECTOR], packed=True)

    def as_data(self, builder: Any, value: Any) -> Any:
        return builder.insert_value(self.get_data_type()(ir.Undefined), value, 0)

    def from_data(self, builder: Any, value: Any) -> Any:
        return builder.extract_value(value, 0)


@register_model(MaskType)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.IntType(1), WIDTH))


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Broadcast whichever of the values are scalars."""
    vectors = []
    for kind, value in zip(kinds, values, strict=True):
        if kind != _LANES:
            scalar = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_VECTOR(ir.Undefined), scalar, _INDEX(0))
            value = builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))
        vectors.append(value)
    return vectors


def _define(operation: Any, result: Any, emit: Callable[..., Any]) -> None:
    operands: list[tuple[Any, Any]] = [(LanesType, LanesType)]
    for scalar in (types.Number, types.Boolean):
        operands += [(LanesType, scalar), (scalar, LanesType)]

    @type_callable(operation)
    def type_of(context: Any) -> Any:
        return lambda a, b: (
            result if any(isinstance(a, x) and isinstance(b, y) for x, y in operands) else None
        )

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_vectors(context, builder, signature.args, values))

    for pair in operands:
        lower_builtin(operation, *pair)(lower)


def _define_closed(operation: Any, kind: Any, n_operands: int, emit: Callable[..., Any]) -> None:
    """Define an operation whose operands and result are all of one kind."""

    @type_callable(operation)
    def type_of(context: Any) -> Any:
        return lambda a, b=None: kind if (a, b)[:n_operands] == (kind,) * n_operands else None

    lower_builtin(operation, *[type(kind)] * n_operands)(lambda c, b, s, values: emit(b, *values))


def _call(builder: Any, name: str, value: Any) -> Any:
    kind, symbol = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.{name}.v{WIDTH}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [value])


def _define_operators() -> None:
    for name, code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for operation in (getattr(operator, name), getattr(operator, "i" + name)):
            _define(
                operation, _LANES, lambda b, x, y, c=code: getattr(b, c)(x, y, "", ["contract"])
            )
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _define(getattr(operator, name), _MASK, lambda b, x, y, s=sign: b.fcmp_ordered(s, x, y))
    _define(operator.ne, _MASK, lambda b, x, y: b.fcmp_unordered("!=", x, y))
    _define_closed(operator.neg, _LANES, 1, lambda b, x: b.fneg(x))
    _define_closed(abs, _LANES, 1, lambda b, x: _call(b, "fabs", x))
    _define_closed(operator.invert, _MASK, 1, lambda b, x: b.not_(x))
    _define_closed(operator.and_, _MASK, 2, lambda b, x, y: b.and_(x, y))
    _define_closed(operator.or_, _MASK, 2, lambda b, x, y: b.or_(x, y))


_define_operators()


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """Return a scalar in every lane."""
    return _LANES(value), lambda c, b, signature, args: _vectors(c, b, signature.args, args)[0]


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_vectors(context, builder, signature.args[1:], args[1:]))

    return _LANES(mask, chosen, otherwise), emit


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    """Return one lane as a float."""
    return types.float64(value, types.intp), lambda c, b, s, args: b.extract_element(*args)


@intrinsic
def with_lane(typing: Any, value: Any, scalar: Any, index: Any) -> Any:
    """Return `value` with one lane replaced."""
    return _LANES(value, types.float64, types.intp), lambda c, b, s, args: b.insert_element(*args)


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    return _LANES(value), lambda c, builder, s, args: _call(builder, "sqrt", *args)


@intrinsic
def exponent_of(typing: Any, value: Any) -> Any:
    """Return e, for positive values m 2^e with m in [1, 2)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], _BITS), _BITS([52] * WIDTH))
        narrow = builder.trunc(biased, ir.VectorType(_INDEX, WIDTH))
        return builder.fsub(builder.sitofp(narrow, _VECTOR), _VECTOR([1023.0] * WIDTH))

    return _LANES(value), emit


@intrinsic
def mantissa_of(typing: Any, value: Any) -> Any:
    """Return m, for positive values m 2^e with m in [1, 2)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fraction = builder.and_(builder.bitcast(args[0], _BITS), _BITS([2**52 - 1] * WIDTH))
        return builder.bitcast(builder.or_(fraction, _BITS([1023 << 52] * WIDTH)), _VECTOR)

    return _LANES(value), emit


@intrinsic
def power_of_two(typing: Any, value: Any) -> Any:
    """Return 2^e, for values e + `ROUNDER` with a whole e. Their last bits hold it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.add(builder.bitcast(args[0], _BITS), _BITS([1023] * WIDTH))
        return builder.bitcast(builder.shl(biased, _BITS([52] * WIDTH)), _VECTOR)

    return _LANES(value), emit


@intrinsic
def view(typing: Any, array: Any) -> Any:
    """View a C-ordered float array shaped (..., WIDTH) as an array of `Lanes` shaped (...)."""
    if array.dtype != types.float64 or array.layout != "C":
        return None
    result = types.Array(_LANES, array.ndim - 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        last = cgutils.unpack_tuple(builder, source.shape)[-1]
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", last, last.type(WIDTH))):
            message = f"The last axis of an array of lanes must have length {WIDTH}."
            context.call_conv.return_user_exc(builder, ValueError, (message,))
        target = context.make_array(result)(context, builder)
        context.populate_array(
            target,
            data=builder.bitcast(source.data, target.data.type),
            shape=cgutils.unpack_tuple(builder, source.shape)[:-1],
            strides=cgutils.unpack_tuple(builder, source.strides)[:-1],
            itemsize=context.get_constant(types.intp, 8 * WIDTH),
            meminfo=source.meminfo,
        )
        context.nrt.incref(builder, array, args[0])
        return target._getvalue()

    return result(array), emit


@register_jitable
def aligned(size: int) -> Floats:
    """Return zeros shaped (size, WIDTH) whose rows each fill one cache line."""
    flat = np.zeros((size + 1) * WIDTH)
    start = (WIDTH - np.intp(flat.ctypes.data) // 8 % WIDTH) % WIDTH
    return flat[start : start + size * WIDTH].reshape(size, WIDTH)


def lane_zeros(*shape: int) -> Floats:
    """Return aligned zeros shaped (*shape, WIDTH), to hand to a kernel."""
    return aligned(math.prod(shape)).reshape(*shape, WIDTH)


def lane_empty(*shape: int) -> Floats:
    """Return what `lane_zeros` does, without the cost of clearing it."""
    flat = np.empty((math.prod(shape) + 1) * WIDTH)
    start = -(ctypes.addressof(ctypes.c_char.from_buffer(flat)) // 8) % WIDTH
    return flat[start : start + len(flat) - WIDTH].reshape(*shape, WIDTH)


@helper
def zeros(shape: tuple[int, ...]) -> LaneArray:
    size = 1
    for length in shape:
        size *= length
    return view(aligned(size)).reshape(shape)


@inner
def load(values: Floats, target: LaneArray, index: int) -> None:
    """Copy a vector into one lane of `target`."""
    for i in range(len(values)):
        target[i] = with_lane(target[i], values[i], index)


@inner
def store(source: LaneArray, index: int, values: Floats) -> None:
    """Copy one lane of `source` into a vector."""
    for i in range(len(values)):
        values[i] = lane(source[i], index)


def pack(values: Any) -> Floats:
    """Turn (n, ...) into (pack, ..., WIDTH). The last pack is filled up from the start."""
    n_packs = -(-len(values) // WIDTH)
    filled = values[np.arange(n_packs * WIDTH) % len(values)] if len(values) % WIDTH else values
    packs = lane_empty(n_packs, *values.shape[1:])
    size = math.prod(values.shape[1:])
    packs.reshape(n_packs, size, WIDTH)[:] = filled.reshape(n_packs, WIDTH, size).mT
    return packs


def unpack(packs: Floats) -> Floats:
    """Turn (pack, ..., WIDTH) into (n, ...)."""
    return np.moveaxis(packs, -1, 1).reshape(len(packs) * WIDTH, *packs.shape[1:-1])


def side_by_side(values: Floats) -> Floats:
    """Return (walker, ...) transposed and contiguous. In Fortran order that takes no copy."""
    return np.ascontiguousarray(values.T)


def taken(values: Floats, places: Any) -> Floats:
    """Return `values[..., places]` in Fortran order."""
    return values.T.take(places, axis=0).T


def put(target: Floats, places: Any, values: Floats) -> None:
    """Set `target[:, places]`, for eight walkers in Fortran order. Each place is one item."""
    item = np.dtype((np.void, 8 * WIDTH))
    target.T.view(item)[:, 0][places] = side_by_side(values).view(item)[:, 0]


def rowwise(function: Callable[..., None], arrays: tuple[Floats, ...], *rest: Any) -> Floats:
    """Return two results of each value, from a kernel of the `arrays`, the `rest` and the results.

    The first array has the whole shape. The kernel gets each shaped (row, lane); one that is the
    same in all rows may have a single row.
    """
    shape, size = arrays[0].shape, arrays[0].size
    if shape[:-1] != (WIDTH,):
        padded = (WIDTH, -(-size // WIDTH))
        arrays = tuple(np.resize(np.broadcast_to(each, shape), padded) for each in arrays)
        return rowwise(function, arrays, *rest).reshape(2, -1)[:, :size].reshape(2, *shape)
    every = (a if a.shape[:-1] == (WIDTH,) else a * np.ones((WIDTH, 1)) for a in arrays)
    results = np.empty((2, shape[1], WIDTH))
    function(*map(side_by_side, every), *rest, results)
    return results.swapaxes(1, 2)
