"""How far each inline math routine strays from NumPy: `python -m bench.ulp [names]`."""

import argparse
import ctypes
import dataclasses
import time

import numpy as np

from lower.cpu import host, jit, linking
from lower.cpu.math import routine
from lower.cpu.math.delegate import kinds
from tracer.ir.ops import OPS, op_for

CASES = [
    (name, np.dtype(char))
    for chars in ("df", "DF")
    for name, op in OPS.items()
    for char in chars
    if op.routine_for(np.dtype(char)) and (name, char) != ("float_power", "f")
]
_STORED = {"i1": "i8"}


def targets():
    """The host, and each older kind of x86-64 whose code it can run."""
    native = host.host_target()
    found = {"host": native}
    if native.has_masks:
        found["avx2"] = dataclasses.replace(native, cpu="x86-64-v3", features="+avx2,+fma")
    if native.has("avx2"):
        found["sse2"] = dataclasses.replace(native, cpu="x86-64", features="+sse2")
    return found


class Compiled:
    """A routine in a loop over arrays, whose length must be a multiple of the lanes.

    Given `flags`, each turn starts with those floating-point flags and records what it ends with.
    """

    def __init__(self, found, dtypes, dtype, lanes, target, flags=None):
        self.lanes, self.dtype = lanes, dtype
        inputs = [kind for arg_dtype in dtypes for kind in kinds(arg_dtype)]
        self.text = _loop(found, inputs, kinds(self.dtype), lanes, flags)
        self.imports, self.target = found.imports, target
        self.library = None

    def bind(self, *arrays):
        """A function that runs the loop, the result's parts, and the flags of each turn."""
        if self.library is None:
            code = jit.compile_object(self.text, self.target)
            self.library = linking.load([code], self.imports)
        count = len(arrays[0])
        assert count and count % self.lanes == 0
        results = _parts(np.zeros(count, self.dtype))
        flags = np.zeros(count // self.lanes, np.int32)
        buffers = [*(part for array in arrays for part in _parts(array)), *results, flags]
        types = (ctypes.c_int64, *[ctypes.c_void_p] * len(buffers))
        loop = ctypes.CFUNCTYPE(None, *types)(self.library.address("run"))
        pointers = [buffer.ctypes.data_as(ctypes.c_void_p) for buffer in buffers]
        return lambda: loop(count // self.lanes, *pointers), results, flags

    def __call__(self, *arrays):
        run, parts, self.flags = self.bind(*arrays)
        run()
        if self.dtype.kind == "c":
            return np.stack(parts, axis=1).view(self.dtype)[:, 0]
        return parts[0].astype(self.dtype, copy=False)


def compile_ufunc(ufunc, dtypes, lanes, target, output=0, flags=None):
    dtype = ufunc.resolve_dtypes((*dtypes, *[None] * ufunc.nout))[ufunc.nin + output]
    found = routine(op_for(ufunc, output), dtypes, dtype, lanes, target)
    return Compiled(found, dtypes, dtype, lanes, target, flags)


def _parts(array):
    if array.dtype.kind == "c":
        return [array.real.copy(), array.imag.copy()]
    return [array.astype(np.float32) if array.dtype == np.float16 else np.ascontiguousarray(array)]


def _loop(found, inputs, outputs, lanes, flags):
    def vector(kind):
        return kind if lanes == 1 else f"<{lanes} x {kind}>"

    buffers = [*inputs, *outputs]
    lines = [f"%first = mul i64 %turn, {lanes}"]
    if flags is not None:
        lines += [f"call void @accel_set_flags(i32 {flags})"]
    for i, kind in enumerate(buffers):
        lines += [f"%at{i} = getelementptr {_STORED.get(kind, kind)}, ptr %buffer{i}, i64 %first"]
    for i, kind in enumerate(inputs):
        stored = vector(_STORED.get(kind, kind))
        cast = "trunc" if kind in _STORED else "bitcast"
        lines += [f"%raw{i} = load {stored}, ptr %at{i}, align 1"]
        lines += [f"%x{i} = {cast} {stored} %raw{i} to {vector(kind)}"]
    result = ", ".join(map(vector, outputs))
    result = result if len(outputs) == 1 else f"{{{result}}}"
    arguments = ", ".join(f"{vector(kind)} %x{i}" for i, kind in enumerate(inputs))
    inlining = "" if "noinline" in found.definitions[found.name] else "alwaysinline"
    lines += [f"%y = call {result} @{found.name}({arguments}) {inlining}"]
    for field, kind in enumerate(outputs):
        part, stored = "%y", vector(_STORED.get(kind, kind))
        if len(outputs) > 1:
            part = f"%y{field}"
            lines += [f"{part} = extractvalue {result} %y, {field}"]
        cast = "zext" if kind in _STORED else "bitcast"
        lines += [f"%out{field} = {cast} {vector(kind)} {part} to {stored}"]
        lines += [f"store {stored} %out{field}, ptr %at{len(inputs) + field}, align 1"]
    if flags is not None:
        lines += ["%raised = call i32 @accel_get_flags()"]
        lines += [
            "%slot = getelementptr i32, ptr %flags, i64 %turn",
            "store i32 %raised, ptr %slot",
        ]
    parameters = "".join(f"ptr %buffer{i}, " for i in range(len(buffers)))
    body = "\n".join(lines)
    run = f"""define void @run(i64 %turns, {parameters}ptr %flags) {{
        entry: br label %loop
        loop: %turn = phi i64 [0, %entry], [%next, %loop]
        {body}
        %next = add i64 %turn, 1
        %more = icmp slt i64 %next, %turns
        br i1 %more, label %loop, label %done
        done: ret void
    }}"""
    return "\n".join({**FLAG_FUNCTIONS, **found.definitions, "run": run}.values())


FLAG_FUNCTIONS = {
    "accel_get_flags": "declare i32 @accel_get_flags()",
    "accel_set_flags": "declare void @accel_set_flags(i32)",
}


def numbers(rng, dtype, count):
    """Floats from all over the range, with most where the routines are hardest pressed."""
    share = count // 8
    signs = rng.choice([-1.0, 1.0], (4, share))
    quadrants = np.rint(2.0 ** rng.uniform(0, 42 if dtype.itemsize == 8 else 19, share))
    with np.errstate(all="ignore"):
        groups = [
            np.frombuffer(rng.bytes(share * dtype.itemsize), dtype) * dtype.type(1),
            signs[0] * 2.0 ** rng.uniform(-60, 60, share),
            signs[1] * (1 + signs[2] * 2.0 ** rng.uniform(-54, -1, share)),
            signs[3] * quadrants * (np.pi / 2),
            rng.uniform(-1, 1, share) * (1100 if dtype.itemsize == 8 else 160),
            rng.uniform(-20, 20, share),
            rng.uniform(-3, 3, share),
            rng.uniform(-1, 1, count - 7 * share),
        ]
    return rng.permutation(np.concatenate([group.astype(dtype) for group in groups]))


def samples(rng, name, dtype, count):
    """Arguments for a function. Half the pairs are related, as independent ones seldom are."""
    real = np.finfo(dtype).dtype
    x = numbers(rng, real, count)
    if dtype.kind == "f" and getattr(np, name).nin == 1:
        return [x]
    y, half = numbers(rng, real, count), count // 2
    with np.errstate(all="ignore"):
        if name.endswith("power"):
            reach = 1.1 * np.log(np.finfo(real).max)
            y[:half] = rng.uniform(-reach, reach, half) / np.log(abs(x[:half]))
            y[::3] = np.rint(y[::3])
            x[1::3] = abs(x[1::3])
        else:
            y[:half] = x[:half] * rng.uniform(-3, 3, half)
        if name == "log":
            angles = rng.uniform(-1, 1, half // 4) ** 9 * np.pi
            x[: half // 4], y[: half // 4] = np.cos(angles), np.sin(angles)
    return [x, y] if dtype.kind == "f" else [np.stack([x, y], axis=1).view(dtype)[:, 0]]


def ulps(got, want):
    """Errors in units of the last place of `want`, or of its norm. `want` may be more precise.

    Where either is not finite, the error is zero if they are the same and infinite if not.
    """
    real = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        rounded = want.astype(got.dtype)
        exponent = np.frexp(np.clip(abs(rounded), real.tiny, real.max))[1]
        errors = np.ldexp(abs(got - want), real.nmant + 1 - exponent)
    same = np.ones(len(got), bool)
    for part in (np.real, np.imag):
        same &= (part(got) == part(rounded)) | (np.isnan(part(got)) & np.isnan(part(rounded)))
    return np.where(np.isfinite(got) & np.isfinite(rounded), errors, np.where(same, 0, np.inf))


def worst_errors(compiled, ufunc, batches):
    """The largest distance from NumPy's result, and from one computed in more precision."""
    from_numpy = from_exact = 0.0
    for arrays in batches:
        got = compiled(*arrays)
        wider = {"f": "d", "d": "g", "F": "D", "D": "G"}[arrays[0].dtype.char]
        with np.errstate(all="ignore"):
            want, exact = ufunc(*arrays), ufunc(*(array.astype(wider) for array in arrays))
        from_numpy = max(from_numpy, ulps(got, want).max())
        from_exact = max(from_exact, ulps(got, exact)[np.isfinite(want)].max())
    return from_numpy, from_exact


def every_float(step=1 << 16):
    for start in range(0, 1 << 32, step):
        yield np.arange(start, start + step, dtype=np.uint32).view(np.float32)


def worst_of_all(compiled, ufunc):
    """The largest distance from NumPy's result over all float32 arguments."""
    worst = 0.0
    with np.errstate(all="ignore"):
        for x in every_float():
            got, want = compiled(x), ufunc(x)
            # Steps between floats are cheap to count, and at least half the error in ULP.
            far = np.flatnonzero(abs(got.view(np.int32) - want.view(np.int32)) > worst / 2)
            worst = max(worst, ulps(got[far], want[far]).max(initial=0))
    return worst


def nanoseconds(run, count):
    """The best time for an element, on this thread's own clock."""
    best = np.inf
    for _ in range(15):
        start = time.thread_time_ns()
        for _ in range(10):
            run()
        best = min(best, time.thread_time_ns() - start)
    return best / (10 * count)


def speeds(rng, compiled, ufunc, dtype, count=1 << 14):
    arrays = [rng.uniform(0.01, 0.99, 2 * count).astype(np.finfo(dtype).dtype) for _ in "xy"]
    if ufunc.__name__ not in ("arcsin", "arccos"):
        arrays[0] *= 10
    arrays = [array.view(dtype)[:count] for array in arrays[: ufunc.nin]]
    out = ufunc(*arrays)
    theirs = nanoseconds(lambda: ufunc(*arrays, out=out), count)
    return nanoseconds(compiled.bind(*arrays)[0], count), theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="functions to measure (default: all)")
    parser.add_argument("--target", choices=targets(), default="host")
    parser.add_argument("--lanes", type=int, help="default: one register's worth")
    parser.add_argument("--millions", type=float, default=4, help="of arguments for each row")
    parser.add_argument("--exhaustive", action="store_true", help="also try every float32")
    options = parser.parse_args()
    target, rng, batch = targets()[options.target], np.random.default_rng(0), 1 << 16

    print("function     dtype       ULP from NumPy  from exact  ns: ours   NumPy")
    for name, dtype in CASES:
        ufunc = getattr(np, name)
        if name not in (options.names or [name]) or not target.has_routine(OPS[name], dtype):
            continue
        dtypes = [dtype] * ufunc.nin
        lanes = options.lanes or target.vector_bits // np.finfo(dtype).bits
        compiled = compile_ufunc(ufunc, dtypes, lanes, target)
        rounds = max(1, round(options.millions * 1e6 / batch))
        batches = (samples(rng, name, dtype, batch) for _ in range(rounds))
        from_numpy, from_exact = worst_errors(compiled, ufunc, batches)
        if options.exhaustive and dtypes == [np.float32]:
            from_numpy = worst_of_all(compiled, ufunc)
        ours, theirs = speeds(rng, compiled, ufunc, dtype)
        errors = f"{from_numpy:14.2f} {from_exact:11.2f}"
        print(f"{name:12} {dtype!s:11} {errors} {ours:9.2f} {theirs:7.2f}", flush=True)


if __name__ == "__main__":
    main()
