"""Compiler decorators, raw pointers and a SIMD type. No other module imports Numba or llvmlite.

Vectors here often have only 64 entries. At that length Numba's automatic vectorizer spends more on
alias checks and remainder loops than on arithmetic, and it cannot vectorize an argmax. `Lanes` is
an explicit vector of `WIDTH` doubles, which LLVM maps onto the processor's registers.

Compiled functions take raw pointers because each Numba array expands to seven or more LLVM values,
which dominate the compile time.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

from llvmlite import ir
from llvmlite.binding import Linkage
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from rfesvm.core.arrays import Floats, Indices

WIDTH = 8

# Annotations of compiled code. A pointer is indexed like a 1-D array, but has no length.
FloatPointer = Floats
IndexPointer = Indices
Lanes = Any

# Compiled code never allocates, so reference counting is disabled.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _make_dispatcher(function: Any, *, forceinline: bool) -> Any:
    options = _OPTIONS | {"forceinline": forceinline, "no_cpython_wrapper": True}
    dispatcher = njit(**options)(function)
    get_template = dispatcher.get_call_template

    def compile_for_caller(arguments: tuple[Any, ...], keywords: Any) -> Any:
        # The entry point optimizes all code once more, so doing it here would only cost time.
        # Numba holds its global compiler lock, so no other compilation sees this setting.
        original_level, _config.OPT = _config.OPT, type(_config.OPT)(0)
        try:
            # With literal types, each constant argument would compile the function again.
            return get_template(tuple(map(types.unliteral, arguments)), keywords)
        finally:
            _config.OPT = original_level

    dispatcher.get_call_template = compile_for_caller
    return dispatcher


jit = partial(_make_dispatcher, forceinline=False)
inline_jit = partial(_make_dispatcher, forceinline=True)
# For a function with one call site: compiling it separately would optimize its callees twice.
merged_jit = njit(inline="always", **_OPTIONS)

# Its attributes are created at run time.
_config: Any = config

_SCALAR_TYPES = {int: types.intp, float: types.float64, bool: types.boolean}
_PYTHON_ONLY_MODULES = ("backend", "compiled", "engine", "gram", "tall")


def tag_with_source_digest(function: Any) -> Any:
    """Append a digest of the compiled modules to the name under which Numba caches `function`.

    Numba itself invalidates the cache only when the function's own file changes.
    """
    paths = sorted(Path(__file__).parent.glob("*.py"))
    source = b"".join(path.read_bytes() for path in paths if path.stem not in _PYTHON_ONLY_MODULES)
    function.__qualname__ += f"_{crc32(source):08x}"
    return function


class _SelfContainedLibrary(JITCodeLibrary):
    """Calls its own optimized copy of each callee.

    Numba links callees weakly. In the process that compiled them, the loader would then choose the
    unoptimized originals, which are five times slower.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _EntryPointCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _SelfContainedLibrary(self.state.targetctx.codegen(), "solver")
        self.state.library.enable_object_caching()
        return super().define_pipelines()


def compile_entry_point(function: Any, arguments: list[Any]) -> Callable[..., Any]:
    """Compile `function` for exactly one signature, or load it from the disk cache.

    An entry of `arguments` is int, float or bool, or (dtype, ndim, is_output) for a C-contiguous
    array. Read-only input arrays, as a cluster sends them, match the same signature.
    """
    signature = tuple(
        _SCALAR_TYPES.get(argument)
        or types.Array(_SCALAR_TYPES[argument[0]], argument[1], "C", readonly=not argument[2])
        for argument in arguments
    )
    options = {"cache": find_cache_directory(function) is not None, "nogil": True} | _OPTIONS
    return njit([signature], pipeline_class=_EntryPointCompiler, **options)(function)


def find_cache_directory(function: Any) -> Path | None:
    """Return the directory of Numba's cache for `function`, or None if none is writable."""
    with suppress(RuntimeError):
        return Path(str(njit(cache=True)(function).stats.cache_path))
    return None


# Callers do not pass the typing context, which Numba's own annotations omit.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


class _StructType(types.Type):
    """A pointer to a C struct. A Numba record cannot have pointer fields."""


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.IntType(64).as_pointer())


def make_struct_cast(annotations: dict[str, Any]) -> Callable[[int], Any]:
    """Return an intrinsic that casts an address to a struct of 8-byte fields with these types."""
    numba_types = _SCALAR_TYPES | {
        FloatPointer: types.CPointer(types.float64),
        IndexPointer: types.CPointer(types.intp),
    }
    fields = {name: numba_types[annotation] for name, annotation in annotations.items()}
    struct = _StructType(name="Struct")

    @infer_getattr
    class FieldTemplate(AttributeTemplate):
        key = struct

        def generic_resolve(self, _: Any, name: str) -> Any:  # type: ignore[override]
            return fields.get(name)

    def emit_field_address(context: Any, builder: Any, base: Any, name: str) -> Any:
        address = builder.gep(base, [ir.IntType(64)(list(fields).index(name))])
        return builder.bitcast(address, context.get_value_type(fields[name]).as_pointer())

    @lower_getattr_generic(struct)
    def load_field(context: Any, builder: Any, _: Any, base: Any, name: str) -> Any:
        return builder.load(emit_field_address(context, builder, base, name))

    @lower_setattr_generic(struct)
    def store_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
        value = context.cast(builder, values[1], signature.args[1], fields[name])
        builder.store(value, emit_field_address(context, builder, values[0], name))

    @_intrinsic
    def cast_address(_: Any, address: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(struct))

        return struct(types.intp), generate_code

    return cast_address


@_intrinsic
def get_pointer(_: Any, array: Any) -> Any:
    """Return a pointer to the first element of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate_code


@_intrinsic
def offset_pointer(_: Any, pointer: Any, count: Any) -> Any:
    """Return the address of `pointer[count]`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return pointer(pointer, types.intp), generate_code


_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, WIDTH)(None)
    vector = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _convert_to_lanes(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _LANES:
        return value
    return _emit_broadcast(builder, context.cast(builder, value, numba_type, types.float64))


def _emit_llvm_call(builder: Any, name: str, *values: Any, result: Any = _DOUBLES) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{WIDTH}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _define_operation(arguments: tuple[Any, ...], emit: Callable[..., Any]) -> tuple[Any, Any]:
    """Return an intrinsic's signature and code. `emit` receives each argument as lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_convert_to_lanes(context, builder, *pair) for pair in pairs))

    return _LANES(*arguments), generate_code


def _emit_address(builder: Any, values: Any) -> Any:
    return builder.bitcast(builder.gep(values[0], [values[1]]), _DOUBLES.as_pointer())


@_intrinsic
def load_lanes(_: Any, pointer: Any, start: Any) -> Any:
    """Return `pointer[start:start + WIDTH]`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_emit_address(builder, values), align=8)

    return _LANES(pointer, types.intp), generate_code


@_intrinsic
def store_lanes(_: Any, pointer: Any, start: Any, value: Any) -> Any:
    """Assign `value` to `pointer[start:start + WIDTH]`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _convert_to_lanes(context, builder, values[2], value)
        builder.store(lanes, _emit_address(builder, values), align=8)

    return types.none(pointer, types.intp, value), generate_code


@_intrinsic
def broadcast_scalar(_: Any, value: Any) -> Any:
    """Return `value` in every lane."""
    return _define_operation((value,), lambda builder, lanes: lanes)


@_intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c."""
    return _define_operation(
        (a, b, c), lambda builder, *lanes: _emit_llvm_call(builder, "fmuladd", *lanes)
    )


@_intrinsic
def select_if_less(_: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where a < b, and `if_false` elsewhere, NaN included."""

    def emit_select(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), if_true, if_false)

    return _define_operation((a, b, if_true, if_false), emit_select)


@_intrinsic
def take_maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger value in each lane, or `a` if `b` is NaN."""
    return _define_operation(
        (a, b), lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a)
    )


@_intrinsic
def take_absolute(_: Any, value: Any) -> Any:
    """Return the absolute value of each lane."""
    return _define_operation(
        (value,), lambda builder, lanes: _emit_llvm_call(builder, "fabs", lanes)
    )


@_intrinsic
def shift_into_exponent(_: Any, value: Any) -> Any:
    """Shift each lane's lowest bits into the exponent field."""

    def emit_shift(builder: Any, lanes: Any) -> Any:
        shifted = builder.shl(builder.bitcast(lanes, _INTEGERS), _INTEGERS([52] * WIDTH))
        return builder.bitcast(shifted, _DOUBLES)

    return _define_operation((value,), emit_shift)


@_intrinsic
def embed_indices(_: Any, value: Any, start: Any, mask: Any) -> Any:
    """Overwrite the mantissa bits `mask` with start, start + 1, ..., so that max gives argmax.

    The relative error is at most mask * 2**-52. An infinite lane becomes NaN, except at index 0.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts, masks = (_emit_broadcast(builder, scalar) for scalar in values[1:])
        indices = builder.add(starts, _INTEGERS(list(range(WIDTH))))
        bits = builder.and_(builder.bitcast(values[0], _INTEGERS), builder.not_(masks))
        return builder.bitcast(builder.or_(bits, indices), _DOUBLES)

    return _LANES(value, types.intp, types.intp), generate_code


@_intrinsic
def extract_largest(_: Any, value: Any, mask: Any) -> Any:
    """Return the largest lane and the index embedded in it. No lane may be NaN."""
    result = types.Tuple((types.float64, types.intp))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        largest = _emit_llvm_call(builder, "vector.reduce.fmax", values[0], result=ir.DoubleType())
        largest.fastmath.add("nnan")
        index = builder.and_(builder.bitcast(largest, ir.IntType(64)), values[1])
        return context.make_tuple(builder, result, [largest, index])

    return result(value, types.intp), generate_code


def _register_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    @type_callable(python_operator)
    def type_operator(context: Any) -> Any:
        return lambda a, b: _LANES if _LANES in (a, b) else None

    @lower_builtin(python_operator, _LanesType, _LanesType)
    @lower_builtin(python_operator, _LanesType, types.Number)
    @lower_builtin(python_operator, types.Number, _LanesType)
    def lower_operator(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        operands = (_convert_to_lanes(context, builder, *pair) for pair in pairs)
        return getattr(builder, instruction)(*operands)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
