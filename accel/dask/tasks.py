"""What runs on a worker. It needs neither the user's function nor Dask."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from accel import config
from accel.caching.compiler import Compiler
from accel.config import Options
from accel.errors import FallbackError
from accel.serving.float_errors import Precedent, Precedents, watched_flags
from accel.serving.notices import Notice, warn_of_fallback
from accel.serving.suspects import Suspects
from accel.serving.variants import compiler_failure
from lower.cpu.portable import Executable
from lower.locks import COMPILER
from tracer.ir import interpreter
from tracer.ir.expr import Apply, DType
from tracer.ir.program import Program
from tracer.ir.shipping import unpack
from tracer.traces import filters

Array: TypeAlias = np.ndarray[Any, Any]
Box: TypeAlias = tuple[slice, ...]

compilers: dict[Options, Compiler] = {}  # of this process, for all kernels' tasks
_loaded: dict[tuple[str, Options], tuple[Program, Executable | None]] = {}
_flagged: dict[object, tuple[Suspects, Precedents]] = {}


class Operand(NamedTuple):
    """What the program expects of one of its inputs."""

    dtype: DType
    shape: tuple[int, ...]  # of the whole array
    cut: tuple[int, ...]  # the dimensions along which it gets only a part
    follows: tuple[int | None, ...]  # for each, the axis of the grid whose chunks are its own
    is_aligned: bool  # each task needs one block of it, and nothing else


class Step:
    """The work of one pass on any one chunk. Nothing in it can change once the graph is built."""

    def __init__(
        self,
        name: str,
        digest: str,
        packed: bytes,
        numbers: Sequence[Any],
        operands: Sequence[Operand],
        options: Options,
        words: frozenset[str],
    ) -> None:
        """`words` are those of the trace's `wording`."""
        self.__name__, self._words = name, words
        self._digest, self._packed, self._options = digest, packed, options
        self._numbers, self._operands = tuple(numbers), tuple(operands)

    def __dask_tokenize__(self) -> object:
        numbers = [number.tobytes() for number in self._numbers]
        return self._digest, numbers, repr(self._operands), repr(self._options)

    def __call__(self, chunk: Box, *blocks: Any) -> Any:
        """For blocks that line up with the chunk."""
        windows = []
        for operand, block in zip(self._operands, blocks, strict=True):
            box = [slice(0, extent) for extent in operand.shape]
            for dim, axis in zip(operand.cut, operand.follows, strict=True):
                box[dim] = chunk[cast("int", axis)]
            while isinstance(block, list):  # how Dask hands over an axis that is reduced
                (block,) = block
            windows.append((tuple(box), _checked(block, tuple(box), operand.dtype)))
        return self._run(chunk, windows)

    def from_pieces(self, layout: Layout, *pieces: Any) -> Any:
        """For windows that are put together from parts of several blocks."""
        given, windows = iter(pieces), []
        for operand, (box, places) in zip(self._operands, layout.windows, strict=True):
            parts = [(at, _checked(next(given), at, operand.dtype)) for at in places]
            windows.append((box, _assemble(box, parts, operand.dtype)))
        return self._run(layout.chunk, windows)

    def _run(self, chunk: Box, windows: list[tuple[Box, Array]]) -> Any:
        parameters = [*self._numbers, *_places(chunk)]
        inputs = []
        for operand, (box, array) in zip(self._operands, windows, strict=True):
            outer = max(operand.cut, default=0)
            inputs.append(array if _is_dense_from(array, outer) else np.array(array, order="C"))
            parameters += _places([box[dim] for dim in operand.cut])
            parameters += [stride // array.itemsize for stride in inputs[-1].strides[:outer]]
        program, executable = self._load()
        watched = watched_flags()
        values = None
        if executable is not None and watched is not None:
            # Dask keeps every core busy with a task of its own.
            _, values, flags = executable(inputs, parameters, one_thread=True)
            if flags & watched and filters.may_raise():
                values = None
            elif flags & watched:
                self._warn(program, flags & watched, inputs, parameters)
        if values is None:  # only NumPy can raise as `np.errstate` or a filter asks
            values = interpreter.run(program, inputs, parameters)[1]
        results = [value if value.ndim else value[()] for value in values]
        return tuple(results) if results[1:] else results[0]

    def _warn(self, program: Program, flags: int, inputs: list[Array], numbers: list[Any]) -> None:
        def words_for(e: Apply) -> str | None:
            return e.op.name if e.op.name in self._words else None

        def inquire(precedent: Precedent) -> list[Notice]:
            start = time.perf_counter()
            notices = suspects.caught(flags, inputs, numbers, one_thread=True)
            precedent.learn(notices, time.perf_counter() - start)
            return notices

        if (key := (self._digest, self._options, self._words)) not in _flagged:
            _flagged[key] = Suspects(_HERE, program, words_for, self._options), Precedents()
        suspects, precedents = _flagged[key]
        for notice in precedents.notices(flags, inquire) or ():
            notice.give()

    def _load(self) -> tuple[Program, Executable | None]:
        key = self._digest, self._options
        if found := _loaded.get(key):
            return found
        with COMPILER:
            if key not in _loaded:
                program = unpack(self._packed)
                _loaded[key] = program, self._compile(program)
            return _loaded[key]

    def _compile(self, program: Program) -> Executable | None:
        compiler = compilers.setdefault(self._options, Compiler(self._options))
        try:
            return compiler.executable(program, self.__name__)
        except Exception as error:
            config.debug_exception()
            reason = compiler_failure(error)
            if self._options.strict:
                raise FallbackError(reason, self.__name__) from error
            warn_of_fallback(_HERE, f"{self.__name__} runs in NumPy: {reason}", self._options)
            return None


class Layout:
    """One task's chunk; for each of its windows, the box and those of the pieces that cover it.

    It is no tuple, because Dask would search that for keys.
    """

    def __init__(self, chunk: Box, windows: list[tuple[Box, list[Box]]]) -> None:
        self.chunk, self.windows = chunk, windows


def forget() -> None:
    compilers.clear()
    _loaded.clear()
    _flagged.clear()


def cut_out(block: Any, whole: Box, part: Box, dtype: DType) -> Array:
    """A copy of a part of a block, so that a halo does not keep or move the whole of it."""
    return _checked(block, whole, dtype)[_relative(part, whole)].copy()


def combine(ufunc: Callable[..., Any], quiet: frozenset[str], *partials: Any) -> Any:
    with np.errstate(**cast("Any", dict.fromkeys(quiet, "ignore"))):
        return functools.reduce(ufunc, partials)


def _checked(block: Any, box: Box, dtype: DType) -> Array:
    """Dask does not hold chunks to what their array declares, and compiled code relies on it."""
    shape = tuple(part.stop - part.start for part in box)
    is_plain = type(block) in (np.ndarray, np.memmap, bool, int, float, complex)
    if not (is_plain or isinstance(block, np.generic)):
        raise TypeError(f"a Dask array of NumPy chunks has a chunk of type {type(block).__name__}")
    array = np.asarray(block)
    if (array.dtype, array.shape) != (dtype, shape):
        raise ValueError(
            f"a chunk is {array.dtype}{list(array.shape)}, "
            f"but its Dask array declares {dtype}{list(shape)}"
        )
    return array


def _assemble(box: Box, parts: list[tuple[Box, Array]], dtype: DType) -> Array:
    if len(parts) == 1:
        at, piece = parts[0]
        return piece[_relative(box, at)] if box else piece
    window = np.empty([part.stop - part.start for part in box], dtype)
    for at, piece in parts:
        shared = intersection(box, at)
        window[_relative(shared, box)] = piece[_relative(shared, at)]
    return window


def intersection(a: Box, b: Box) -> Box:
    pairs = zip(a, b, strict=True)
    return tuple(slice(max(x.start, y.start), min(x.stop, y.stop)) for x, y in pairs)


def _relative(box: Box, to: Box) -> Box:
    return tuple(slice(x.start - y.start, x.stop - y.start) for x, y in zip(box, to, strict=True))


def _places(box: Sequence[slice]) -> list[int]:
    return [number for part in box for number in (part.start, part.stop - part.start)]


def _is_dense_from(array: Array, dim: int) -> bool:
    if not array.size:
        return True
    whole_elements = not any(stride % array.itemsize for stride in array.strides)
    first = array[(0,) * dim] if dim else array
    return bool(array.flags.aligned and whole_elements and first.flags.c_contiguous)


_HERE: Any = Step.__call__  # where warnings point, as NumPy's point into Dask
