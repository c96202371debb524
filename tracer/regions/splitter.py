"""Split a kernel's function, and the helpers that its drivers call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from tracer.regions import bytecode, calls
from tracer.regions.assemble import Placeholder
from tracer.regions.divide import HelperCall, Region
from tracer.regions.plans import Driver, Function, Plan, Planner, Spawn, with_code
from tracer.regions.refining import Refiner
from tracer.regions.scope import Scope
from tracer.syntax.call_cycles import Cycle, is_kernel
from tracer.traces.refusals import Unsupported

_GLUE = frozenset(
    """PIL _pytest cupy cv2 dask h5py jax joblib llvmlite netCDF4 numba polars pyarrow rich sympy
    tensorflow torch tqdm xarray zarr""".split()  # noqa: SIM905
)


class Splitter(Planner):
    """Splits one kernel's function, and the helpers in which it meets breaks.

    Without `spawn` it makes no regions, and only serves for `direct`.
    """

    def __init__(
        self, spawn: Spawn | None, report: Callable[[Exception], None], cycle: Cycle | None = None
    ) -> None:
        super().__init__(spawn, report, cycle)
        self.cannot_split = False  # the kernel's own function
        self.sites: dict[HelperCall, _Site] = {}
        self._twins: dict[int, tuple[FunctionType, CodeType, Driver | None, FunctionType]] = {}

    def to_call(self, plan: Plan, placeholder: Placeholder, depth: int) -> Function:
        if isinstance(placeholder, Region):
            return Refiner(plan, placeholder, depth).kernel
        self.sites[placeholder] = site = _Site(self, plan, placeholder)
        return site.enter

    def split(
        self,
        function: FunctionType,
        error: Unsupported,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Function:
        """A function that does the same as `function`, whose trace ended in `error`."""

        def driver() -> Function:
            plan = self.plan_of(function)
            if plan is None or not error.frames:
                self.note(error, function.__code__)
                self.cannot_split = plan is None
                return function
            return plan.outermost(function, error, args, kwargs)

        return function if error.raises else self.carefully(driver, function)

    def direct(self, callee: Any) -> Any:
        """What to call instead, so that a recursion does not pass through a kernel's wrapper."""
        key = id(callee)
        if (kept := self._twins.get(key)) and _is_current(*kept):
            return kept[-1]
        if type(callee) is MethodType:
            return MethodType(self.direct(callee.__func__), callee.__self__)
        if key not in self.cycle.members:
            return callee
        function = callee.__wrapped__ if is_kernel(callee) else callee
        if type(function) is FunctionType:
            return self.carefully(partial(self._twin, key, function), function)
        if type(function) is partial:
            return partial(self.direct(function.func), *function.args, **function.keywords)
        if method := _call_method(function):
            return MethodType(self.direct(method), function)
        return function if function is callee else self.direct(function)

    def _twin(self, key: int, function: FunctionType) -> FunctionType:
        code, driver = function.__code__, None
        if plan := self.plan_of(function):
            driver = plan.as_helper()
            twin = plan.instance(driver.code, function)
        else:
            names = self.cycle.names.get(id(code), ())
            changed = bytecode.with_direct_calls(code, function.__globals__, names, self.direct)
            twin = with_code(function, changed, function.__closure__)
        self._twins[key] = function, code, driver, twin
        return twin

    def drop_idle_sites(self) -> None:
        """Stop looking up callees in which nothing is left to compile."""
        for site in self.sites.values():
            if site.node.pays and not site.leads_to_region(set()):
                site.node.pays = False
                site.plan.slots[site.node.slot] = self.direct  # for running frames
                site.plan.changed(site.node)


class _Site:
    """A call that Python makes. If the callee is the user's, a split form of it is called."""

    def __init__(self, splitter: Splitter, plan: Plan, node: HelperCall) -> None:
        self.splitter, self.plan, self.node = splitter, plan, node
        self._has_run = False
        self._drivers: dict[int, Driver] = {}  # by the identity of the callee's code
        self._kept: dict[FunctionType, tuple[CodeType, Driver | None, FunctionType]] = {}

    def enter(self, callee: Any) -> Any:
        kind = type(callee)
        if kind is MethodType:
            inner = callee.__func__
            split = self._split_form if type(inner) is FunctionType else self.enter
            return MethodType(split(inner), callee.__self__)
        if kind is FunctionType:
            return self._split_form(callee)
        if kind is partial:
            return partial(self.enter(callee.func), *callee.args, **callee.keywords)
        if id(callee) in self.splitter.cycle.members and is_kernel(callee):
            return self.enter(callee.__wrapped__)
        if method := _call_method(callee):
            return MethodType(self.enter(method), callee)
        if not self._has_run:
            self.splitter.carefully(partial(self._meet, None), None)
        return callee

    def _split_form(self, function: FunctionType) -> FunctionType:
        if (kept := self._kept.get(function)) and _is_current(function, *kept):
            return kept[-1]
        driver = self._drivers.get(id(function.__code__))
        if driver is None or driver.plan.scope.globals is not function.__globals__:
            driver = self.splitter.carefully(partial(self._meet, function), None)
        twin = function if driver is None else driver.plan.instance(driver.code, function)
        if "<" not in function.__code__.co_qualname:  # closures come and go, and hold arrays
            self._kept[function] = function.__code__, driver, twin
        return twin

    def _meet(self, function: FunctionType | None) -> Driver | None:
        splitter, driver = self.splitter, None
        is_users = function is not None and _is_users(function, self.plan.scope)
        if function and is_users and (plan := splitter.plan_of(function)):
            self._drivers[id(function.__code__)] = driver = plan.as_helper()
            is_given = self.node.callee is not self.node.call.func
            plan.serves_a_solver |= is_given or self.plan.serves_a_solver
        if driver is not None or not self._has_run:
            self._has_run = True
            splitter.drop_idle_sites()
        return driver

    def leads_to_region(self, seen: set[_Site]) -> bool:
        seen.add(self)
        for driver in self._drivers.values():
            if driver.is_timed:
                return True
            for placeholder in driver.used:
                if isinstance(placeholder, Region):
                    return True
                site = self.splitter.sites[placeholder]
                if site not in seen and site.leads_to_region(seen):
                    return True
        return not self._has_run


def _call_method(callee: object) -> FunctionType | None:
    bases = type(callee).__mro__
    method = next((vars(base)["__call__"] for base in bases if "__call__" in vars(base)), None)
    return method if type(method) is FunctionType else None


def _is_current(
    function: FunctionType, code: CodeType, driver: Driver | None, twin: FunctionType
) -> bool:
    """Whether a twin still stands for the function, which had this code when the twin was made."""
    return (
        function.__code__ is code
        and (driver is None or twin.__code__ is driver.code)
        and twin.__defaults__ is function.__defaults__
        and twin.__kwdefaults__ is function.__kwdefaults__
    )


def _is_users(function: FunctionType, caller: Scope) -> bool:
    """Wherever it is installed, unless it belongs to a library whose Python is only glue."""
    package, own = (
        str(g.get("__name__")).partition(".")[0] for g in (function.__globals__, caller.globals)
    )
    return package not in calls.LIBRARIES and (package not in _GLUE or own in (package, "accel"))
