"""Vectors and matrix views for numba, as wide as the host's registers.

LLVM's automatic vectoriser leaves scalar remainders, which would dominate at the sizes of a recurrent step.
So kernels say `matrix[row, column]` for the `LANES` numbers that start there. Lanes past the last column read
as zero and are never written, so one loop serves every width. Nothing here checks rows or owns memory.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import make_attribute_wrapper, models, overload, register_model

from .compiling import intrinsic

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
X86 = _TRIPLE.startswith("x86_64")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
REGISTERS = 16 if X86 and LANES < 16 else 32
# A vector of doubles takes two registers where there are plenty, and otherwise one.
DOUBLE_LANES = LANES * REGISTERS // 32

I32, I64, POINTER = ir.IntType(32), ir.IntType(64), ir.PointerType(ir.IntType(8))
_FIELDS = ("address", "rows", "columns", "stride")


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class MatrixType(types.Type):
    """A view of memory: its address in bytes, its shape, and the number of elements from row to row."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Matrix({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        lanes = DOUBLE_LANES if kind.dtype == types.float64 else LANES
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), lanes))


@register_model(MatrixType)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, kind: MatrixType) -> None:
        super().__init__(manager, kind, [(name, types.int64) for name in _FIELDS])


for _name in _FIELDS:
    make_attribute_wrapper(MatrixType, _name, _name)

VECTOR, MATRIX = VectorType(types.float32), MatrixType(types.float32)
# For annotations: these values exist only in compiled code.
Vector: TypeAlias = Any
Matrix: TypeAlias = Any


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's intrinsic functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def broadcast(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first = builder.insert_element(empty, scalar, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, lanes), None))


def _count_to(lanes: int) -> Any:
    return ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))


def suffix(vector: Any) -> str:
    return f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"


def locate(builder: Any, matrix: Any, element: Any, row: Any, column: Any) -> Any:
    """Emit the pointer to one element."""
    start = builder.inttoptr(builder.extract_value(matrix, 0), element.as_pointer())
    return builder.gep(start, [builder.add(builder.mul(row, builder.extract_value(matrix, 3)), column)])


def _mask(builder: Any, matrix: Any, column: Any, lanes: int) -> Any:
    left = builder.trunc(builder.sub(builder.extract_value(matrix, 2), column), I32)
    return builder.icmp_signed("<", _count_to(lanes), broadcast(builder, left, lanes))


def _access(builder: Any, matrix: Any, column: Any, lanes: int, whole: Callable, masked: Callable) -> None:
    if LANES == 16:  # Masks cost nothing in AVX-512, and a lot elsewhere.
        masked(_mask(builder, matrix, column, lanes))
        return
    fits = builder.icmp_signed("<=", builder.add(column, I64(lanes)), builder.extract_value(matrix, 2))
    with builder.if_else(fits, likely=True) as (inside, at_edge):
        with inside:
            whole()
        with at_edge:
            masked(_mask(builder, matrix, column, lanes))


def emit_load(builder: Any, matrix: Any, vector: Any, row: Any, column: Any) -> Any:
    pointer = builder.bitcast(locate(builder, matrix, vector.element, row, column), vector.as_pointer())
    name, slot = f"llvm.masked.load.{suffix(vector)}.p0", cgutils.alloca_once(builder, vector)
    _access(
        builder,
        matrix,
        column,
        vector.count,
        lambda: builder.store(builder.load(pointer, align=4), slot),
        lambda mask: builder.store(call(builder, name, vector, pointer, I32(4), mask, vector(None)), slot),
    )
    return builder.load(slot)


def emit_store(builder: Any, matrix: Any, value: Any, row: Any, column: Any) -> None:
    pointer = builder.bitcast(
        locate(builder, matrix, value.type.element, row, column), value.type.as_pointer()
    )
    name = f"llvm.masked.store.{suffix(value.type)}.p0"
    _access(
        builder,
        matrix,
        column,
        value.type.count,
        lambda: builder.store(value, pointer, align=4),
        lambda mask: call(builder, name, ir.VoidType(), value, pointer, I32(4), mask),
    )


def emit_prefetch(builder: Any, address: Any) -> None:
    """Ask for a cache line to be brought into the second-level cache. Any address is safe."""
    call(
        builder, "llvm.prefetch.p0", ir.VoidType(), builder.inttoptr(address, POINTER), I32(0), I32(2), I32(1)
    )


def _constructor(dtype: Any) -> Any:
    def construct(_: Any, address: Any, rows: Any, columns: Any, stride: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return cgutils.make_anonymous_struct(builder, arguments)

        return MatrixType(dtype)(*[types.int64] * 4), emit

    return intrinsic(construct)


floats, doubles = _constructor(types.float32), _constructor(types.float64)


@intrinsic
def part(_: Any, matrix: Any, row: Any, rows: Any, column: Any, columns: Any) -> Any:
    """The view of `rows` by `columns` elements that starts at (row, column)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, top, height, left, width = arguments
        corner = builder.ptrtoint(
            locate(builder, whole, context.get_value_type(matrix.dtype), top, left), I64
        )
        return cgutils.make_anonymous_struct(
            builder, [corner, height, width, builder.extract_value(whole, 3)]
        )

    return matrix(matrix, *[types.int64] * 4), emit


@intrinsic
def peek(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read a single element."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            locate(builder, arguments[0], context.get_value_type(matrix.dtype), *arguments[1:])
        )

    return matrix.dtype(matrix, types.int64, types.int64), emit


@intrinsic
def poke(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Write a single element."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], locate(builder, arguments[0], arguments[3].type, *arguments[1:3]))

    return types.void(matrix, types.int64, types.int64, matrix.dtype), emit


@intrinsic
def _load(_: Any, matrix: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return emit_load(builder, arguments[0], vector, *cgutils.unpack_tuple(builder, arguments[1]))

    return VectorType(matrix.dtype)(matrix, types.UniTuple(types.int64, 2)), emit


@intrinsic
def _store(_: Any, matrix: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_store(builder, arguments[0], arguments[2], *cgutils.unpack_tuple(builder, arguments[1]))

    return types.void(matrix, types.UniTuple(types.int64, 2), VectorType(matrix.dtype)), emit


_INLINED: Any = {"forceinline": True, "_nrt": False}


@overload(operator.getitem, jit_options=_INLINED, strict=False)
def _get(matrix: Any, at: Any) -> Any:
    return (lambda matrix, at: _load(matrix, at)) if isinstance(matrix, MatrixType) else None


@overload(operator.setitem, jit_options=_INLINED, strict=False)
def _set(matrix: Any, at: Any, value: Any) -> Any:
    return (lambda matrix, at, value: _store(matrix, at, value)) if isinstance(matrix, MatrixType) else None


def _lanewise(emit_lanes: Callable) -> Any:
    """Make a function of two vectors, either of which may be a number that stands for all lanes."""

    def lanewise(_: Any, first: Any, second: Any) -> Any:
        vector = first if isinstance(first, VectorType) else second

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            lanes = context.get_value_type(vector).count
            return emit_lanes(
                builder, *(v if kind == vector else broadcast(builder, v, lanes) for v, kind in pairs)
            )

        return vector(*(kind if kind == vector else vector.dtype for kind in (first, second))), emit

    return intrinsic(lanewise)


def _define(instruction: str, *operators: Callable) -> None:
    # A product and a sum may fuse, but nothing may be reordered.
    function = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(a: Any, b: Any) -> Any:
        return (
            (lambda a, b: function(a, b)) if isinstance(a, VectorType) or isinstance(b, VectorType) else None
        )

    for each in operators:
        overload(each, jit_options=_INLINED, strict=False)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)

# Both keep a NaN, so that a run that diverges shows it.
at_most = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
at_least = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
# The second where the first is a number, and zero where it is NaN.
where_known = _lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_ordered("==", a, a), b, b.type(None))
)


def _unary(types_of: Callable, emit_one: Callable) -> Any:
    def unary(_: Any, value: Any) -> Any:
        return types_of(value), lambda context, builder, signature, arguments: emit_one(builder, arguments[0])

    return intrinsic(unary)


def _total(builder: Any, vector: Any) -> Any:
    half = LANES // 2
    while half:
        partners = ir.Constant(ir.VectorType(I32, LANES), [lane ^ half for lane in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
        half //= 2
    return builder.extract_element(vector, I32(0))


def _to_exponent(builder: Any, vector: Any) -> Any:
    bits = builder.bitcast(vector, ir.VectorType(I32, LANES))
    return builder.bitcast(builder.shl(bits, broadcast(builder, I32(23))), vector.type)


def _widen(builder: Any, vector: Any) -> Any:
    """The first `DOUBLE_LANES` lanes, as doubles."""
    first = builder.shuffle_vector(vector, vector, _count_to(DOUBLE_LANES))
    return builder.fpext(first, ir.VectorType(ir.DoubleType(), DOUBLE_LANES))


splat = _unary(lambda _: VECTOR(types.float32), broadcast)
total = _unary(lambda vector: vector.dtype(vector), _total)
absolute = _unary(
    lambda vector: vector(vector), lambda b, v: call(b, f"llvm.fabs.{suffix(v.type)}", v.type, v)
)
root = _unary(lambda vector: vector(vector), lambda b, v: call(b, f"llvm.sqrt.{suffix(v.type)}", v.type, v))
widen = _unary(lambda _: VectorType(types.float64)(VECTOR), _widen)
low_bits_as_exponent = _unary(lambda _: VECTOR(VECTOR), _to_exponent)
prefetch = _unary(lambda _: types.void(types.int64), emit_prefetch)


@intrinsic
def within(_: Any, matrix: Any, column: Any, value: Any) -> Any:
    """`value` with zeros in the lanes that lie past the last column."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view, start, vector = arguments
        return builder.select(_mask(builder, view, start, vector.type.count), vector, vector.type(None))

    return value(matrix, types.int64, value), emit
