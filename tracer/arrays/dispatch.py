"""From a NumPy callable, or an attribute's name, to what traces it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import chain
from types import BuiltinMethodType, MethodDescriptorType
from typing import Any

import numpy as np

from tracer.arrays.attributes import Flags
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.registry import FUNCTIONS, GAINS_UP_TO, METHODS, PROPERTIES, UFUNC_METHODS
from tracer.arrays.selecting import indexing
from tracer.arrays.values.array import Array
from tracer.arrays.values.encoded import Encoded, NeedsEncoding
from tracer.arrays.values.scalars import found_in, is_python_number, type_of
from tracer.building.builder import current
from tracer.ir.records import record
from tracer.traces.refusals import Unsupported, Why

# The modules that fill the registry, in the order in which they are searched. Each is imported
# only when those before it lack what is wanted, which keeps a first call short.
FAMILIES = (
    "creation",
    "statistics",
    "pointwise",
    "joining",
    "sequential",
    "linalg.products",
    "grids",
    "stacking",
    "differences",
    "padding",
    "linalg.matrices",
    "linalg.algebra",
    "linalg.einsum",
    "searching",
    "binning",
    "order.sorting",
    "comparisons",
    "nans",
    "moments",
    "picking",
    "signals",
    "linalg.solvers",
    "order.quantiles",
    "order.sets",
    "histograms",
    "linalg.factorisations",
    "strides",
)


# Families that import a package of their own. They wait for a function from that package.
_BY_PACKAGE = {
    "numpy.fft": ("frequencies", "transforms"),
    "numpy.polynomial": ("power_series",),
    "scipy.fft": ("scipy_transforms",),
}


def load_all() -> None:
    """Complete the registry."""
    for family in (*FAMILIES, *chain(*_BY_PACKAGE.values())):
        import_module(f"tracer.arrays.families.{family}")
    _enter_compat(_COMPAT)


def _enter_compat(package: str) -> None:
    import_module("tracer.arrays.families.compat").enter(package)


def look_up(table: dict[Any, Callable[..., Any]], key: Any) -> Callable[..., Any] | None:
    for family in FAMILIES:
        if key in table:
            break
        import_module(f"tracer.arrays.families.{family}")
    return table.get(key)


@record(frozen=True, eq=False)
class Method:
    """A method that is bound to an Array or a NumPy number."""

    name: str
    owner: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call(self, args, kwargs)


def _is_numpys(function: Any) -> bool:
    """Asked before hashing, since hashing a user's object could run the user's code."""
    kind = type(function)
    return kind in _PLAIN_CALLABLES or kind.__module__.partition(".")[0] in ("numpy", "uarray")


_PLAIN_CALLABLES = (type, BuiltinMethodType, type(_is_numpys))


def implementation(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, Method):
        return partial(METHODS[function.name], function.owner)
    if isinstance(function, np.ufunc) and function.signature is None:
        return partial(apply_ufunc, function)
    if isinstance(function, BuiltinMethodType) and isinstance(function.__self__, np.ufunc):
        method = look_up(UFUNC_METHODS, function.__name__)
        return method and partial(method, function.__self__)
    if isinstance(function, MethodDescriptorType) and function.__objclass__ is np.ndarray:
        return look_up(METHODS, function.__name__) and partial(_unbound, function.__name__)
    if not _is_numpys(function) or type(function).__hash__ is None:
        return None
    if function in FUNCTIONS:
        return FUNCTIONS[function]
    if function is np.datetime64 or function is np.timedelta64:
        return partial(_encodings().times.make_scalar, function)
    home = getattr(function, "__module__", None) or "numpy"
    outer, is_compat, _ = home.partition(_COMPAT)
    if is_compat:  # SciPy and scikit-learn each bundle a copy
        _enter_compat(outer + _COMPAT)
        return FUNCTIONS.get(function)
    for package, families in _BY_PACKAGE.items():
        for family in families if home.startswith(package) else ():
            import_module(f"tracer.arrays.families.{family}")
    return look_up(FUNCTIONS, function) if home.partition(".")[0] in _HOMES else None


def _encodings() -> Any:
    return import_module("tracer.arrays.encodings")


_HOMES = ("numpy", "scipy")
_COMPAT = "array_api_compat"


def _unbound(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(owner, Array):
        current().raises(f"ndarray.{name} needs an array")
    return call(Method(name, owner), args, kwargs)


def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    traced = implementation(function)
    name = function.name if isinstance(function, Method) else getattr(function, "__name__", "?")
    if traced is None:
        raise Unsupported(f"{name} cannot be traced", Why.CALL)
    if isinstance(function, Method):
        function, given = getattr(np.ndarray, name, function), (function.owner, *args)
    else:
        given = args
    try:
        if current().has_encoded:
            for found in found_in(Encoded, (given, kwargs)):
                return found.call(function, given, kwargs)
        result = traced(*args, **kwargs)
    except NeedsEncoding as need:
        return _encodings().create(need.dtype, function, given, kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None:  # they did not even bind
            raise Unsupported(f"{name} with these arguments") from None
        raise
    if (limit := GAINS_UP_TO.get(getattr(traced, "func", traced))) is not None:
        current().gains_up_to = limit(*given, **kwargs) if callable(limit) else limit
    return result


def attribute(value: Any, name: str) -> Any:
    if isinstance(value, Flags):
        return value.get(name)
    if isinstance(value, Encoded):
        return value.attribute(name, lambda: look_up(METHODS, name) and Method(name, value))
    if not hasattr(type_of(value), name):
        current().raises(f"{type_of(value).__name__!r} object has no attribute {name!r}")
    if is_python_number(value) and name not in ("real", "imag"):
        raise Unsupported(f"{type_of(value).__name__}.{name}")
    if name not in PROPERTIES and callable(getattr(type_of(value), name)):
        if look_up(METHODS, name):
            return Method(name, value)
    elif read := look_up(PROPERTIES, name):
        return read(value)
    raise Unsupported(f"{type_of(value).__name__}.{name} cannot be traced", Why.CALL)


def set_attribute(array: Any, name: str, value: Any) -> None:
    if isinstance(array, Encoded) and array.has_field(name):
        array.set_item(name, value)
        return
    if not (isinstance(array, Array) and array.dtype.kind == "c" and name in ("real", "imag")):
        raise Unsupported(f"setting {type_of(array).__name__}.{name}")
    indexing.set_item(attribute(array, name), ..., value)


def get_item(value: Any, key: Any) -> Any:
    if isinstance(value, Encoded):
        return value.get_item(key)
    return value.get(key) if isinstance(value, Flags) else indexing.get_item(value, key)


def set_item(array: Any, key: Any, value: Any) -> None:
    if isinstance(array, Encoded):
        array.set_item(key, value)
    else:
        indexing.set_item(array, key, value)
