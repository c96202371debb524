"""The `kernel` decorator and the object that it returns."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    NamedTuple,
    ParamSpec,
    Self,
    SupportsIndex,
    TypeVar,
    overload,
)

from accel import config, pickles
from accel.calling import stack
from accel.calling.frames import uncounted
from accel.calling.recursion import Recursion, recursion_of
from accel.calling.redirect import Redirect
from accel.config import Device, Options
from lower.locks import COMPILER

if TYPE_CHECKING:
    from accel.explain import Explanation
    from accel.serving.dispatch import Dispatcher

_P = ParamSpec("_P")
_Q = ParamSpec("_Q")
_R = TypeVar("_R")
_S = TypeVar("_S")

_called: weakref.WeakSet[Kernel[..., Any]] = weakref.WeakSet()
_suspensions = 0  # blocks that are inside `undecorated`


class CacheInfo(NamedTuple):
    """Each call is a hit or a miss. Each program is compiled or else found on disk."""

    hits: int = 0  # calls served by what earlier ones had left
    misses: int = 0  # calls that were traced, or whose trace was found on disk
    fallbacks: int = 0  # calls, of either kind, that ran any part in NumPy
    compiles: int = 0
    disk_hits: int = 0


def _shared_with_function(name: str) -> property:
    return property(
        lambda self: getattr(self.__wrapped__, name),
        lambda self, value: setattr(self.__wrapped__, name, value),
    )


class _WrappedAnnotations(dict[str, Any]):
    """Python 3.14 evaluates a function's annotations on demand, so no wrapper can copy them."""

    def __get__(self, kernel: Any, owner: type | None = None) -> Any:
        return self if kernel is None else kernel.__wrapped__.__annotations__


class Kernel(Redirect, Generic[_P, _R]):
    """A function under `@kernel`. The plain function is its `__wrapped__`."""

    __slots__ = (
        *("__accel_function__", "__dict__", "__weakref__"),
        *("_copy", "_plain", "_recursion", "_state", "options"),
    )

    __wrapped__: Callable[_P, _R]
    __name__: str
    __qualname__: str
    __code__ = _shared_with_function("__code__")
    __defaults__ = _shared_with_function("__defaults__")
    __kwdefaults__ = _shared_with_function("__kwdefaults__")
    __globals__ = _shared_with_function("__globals__")
    __closure__ = _shared_with_function("__closure__")
    __annotations__ = _WrappedAnnotations()
    _stand_in = property(pickles.pickle_proxy)
    _has_room = staticmethod(stack.has_room)  # a global may be gone at shutdown

    if TYPE_CHECKING:

        def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...

    def __init__(self, function: Callable[_P, _R], options: Options) -> None:
        self.__accel_function__ = _as_python_function(function)  # what the tracer walks
        self.__name__ = self.__qualname__ = self.__accel_function__.__name__
        functools.update_wrapper(self, function)
        self.options = options
        self._copy: FunctionType | None = None
        self._reset()

    def _reset(self) -> None:
        self._state: Dispatcher | None = None
        self._recursion: Recursion | None = None
        self._plain: Callable[..., Any] = self.__wrapped__
        self._point_at(self._first_call)

    @uncounted
    def _first_call(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._has_room():
            return self._plain(*args, **kwargs)
        if self._recursion is None and (found := recursion_of(self, (*args, *kwargs.values()))):
            self._recursion, self._plain = found, found.run
        if config.is_set("ACCEL_DISABLE"):
            self._point_at(self._plain)
            return self._plain(*args, **kwargs)
        if _suspensions:
            return self._plain(*args, **kwargs)
        dispatcher = self.dispatcher
        return (dispatcher.call if dispatcher.front is self else self)(*args, **kwargs)

    @property
    def dispatcher(self) -> Dispatcher:
        """What this kernel has learned from its calls. Internal."""
        with COMPILER:
            if self._state is None:
                from accel.serving.dispatch import Dispatcher

                while config.before_serving:
                    config.before_serving.pop()()
                front = Redirect() if Dispatcher.observer else self
                self._state = Dispatcher(
                    self.__accel_function__, self.options, front, recursion=self._recursion
                )
                if Dispatcher.observer:
                    self._point_at(Dispatcher.observer.wrap(self, self._state))
                _called.add(self)
            return self._state

    def cache_info(self) -> CacheInfo:
        """How the calls so far were served."""
        if self._state is None:
            return CacheInfo()
        hits, misses, fallbacks = self._state.counts
        compiler = self._state.compiler
        return CacheInfo(hits, misses, fallbacks, compiler.compiles, compiler.disk_hits)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """A printable report on what this call would do. It runs nothing and changes nothing."""
        with COMPILER:
            from accel.explain import explain

            return explain(self, args, kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Kernel[Concatenate[_S, _Q], _R], instance: _S, owner: type | None = None
    ) -> Kernel[_Q, _R]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        function = self.__wrapped__
        if instance is None or not (type(function) is FunctionType or _binds(function, instance)):
            return self
        return MethodType(self, instance)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__)

    def __repr__(self) -> str:
        return f"<kernel {self.__qualname__}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return pickles.reduce(self, int(protocol))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _binds(function: Any, instance: object) -> bool:
    """Whether some other callable becomes a method of the instance that it is found on."""
    get = getattr(type(function), "__get__", None)
    return get is not None and get(function, instance, type(instance)) is not function


def _as_python_function(function: Callable[..., Any]) -> FunctionType:
    """A bound method, a partial or a callable object is traced as a helper of this function."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    chosen: Any = function if isinstance(function, FunctionType) else call
    return chosen  # type: ignore[no-any-return]


@overload
def kernel(
    function: Callable[_P, _R],
    /,
    *,
    strict: bool = False,
    device: Device = "auto",
    fastmath: bool = False,
    cache: bool = True,
    schedule: Mapping[str, Any] | None = None,
) -> Kernel[_P, _R]: ...
@overload
def kernel(
    *,
    strict: bool = False,
    device: Device = "auto",
    fastmath: bool = False,
    cache: bool = True,
    schedule: Mapping[str, Any] | None = None,
) -> Callable[[Callable[_P, _R]], Kernel[_P, _R]]: ...
def kernel(
    function: Any = None,
    /,
    *,
    strict: bool = False,
    device: Device = "auto",
    fastmath: bool = False,
    cache: bool = True,
    schedule: Mapping[str, Any] | None = None,
) -> Any:
    """Compile a NumPy function on its first call. It gives the same answers, faster.

    strict: raise `FallbackError` for a call that cannot be compiled whole, instead of running some
        or all of it in NumPy.
    device: "auto" runs where the data is, and never moves it. "cuda" also moves host arrays to the
        GPU and back. "cpu" leaves a call on GPU arrays to their library.
    fastmath: allow changes to floating-point results that NumPy's rules forbid.
    cache: keep compiled code on disk for later processes.
    schedule: pins, by the names of variables. Each is a layout, or a dict with any of "tile",
        "layout" and "shared". One that cannot be followed raises `LayoutError`.
    """
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu" or "cuda", not {device!r}')
    options = Options(bool(strict), device, bool(fastmath), bool(cache))
    if schedule is not None:
        with COMPILER:
            from accel.language.pinning import parse

        options = options._replace(schedule=parse(schedule))

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if not callable(function):
            raise TypeError(f"kernel takes a function, not {type(function).__name__}")
        return Kernel(function.__wrapped__ if isinstance(function, Kernel) else function, options)

    return decorate if function is None else decorate(function)


@contextlib.contextmanager
def undecorated() -> Iterator[None]:
    """Meanwhile every kernel, in every thread, calls its plain function and counts nothing."""
    global _suspensions
    with COMPILER:
        _suspensions += 1
        destinations = {function: function.__call__ for function in _called}
        for function in destinations:
            function._point_at(function._plain)
    try:
        yield
    finally:
        with COMPILER:
            _suspensions -= 1
            for function, destination in destinations.items():
                if function.__call__ is function._plain:  # else it has been reset since
                    function._point_at(destination)


def clear_cache() -> None:
    """Forget all compiled code, on disk and in memory, and free the kept scratch memory.

    Every kernel starts afresh, with its counts at zero.
    """
    with COMPILER:
        from accel.caching import disk_cache
        from lower.cpu import runtime

        disk_cache.clear()
        runtime.empty_cache()
        if tasks := sys.modules.get("accel.dask.tasks"):
            tasks.forget()
        for function in list(_called):
            if function._state is not None:
                function._state.front = Redirect()  # a call in progress must not come back
            function._reset()
