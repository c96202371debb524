"""What a user can do about each kind of break."""

from __future__ import annotations

import re

# The first pattern that is found in a reason gives the hint.
_HINTS = (
    (r"^limit:.*recompile", "pass what keeps changing as a number or an array"),
    (r"^limit:", "decorate smaller parts of the function, or turn unrolled steps into a loop"),
    (r"^the compiler failed", "this is a fault in accel; ACCEL_DEBUG=1 shows its traceback"),
    (r"^cannot pin", "change that pin, or leave it out and let inference choose"),
    (r"errstate", "only 'ignore' and 'warn' compile, and underflow has to be ignored"),
    (r'device="cpu"', 'use device="auto" to run where the arrays are'),
    (r"keeps changing", "pass it as an array or a float, which need no code of their own"),
    (
        r"\b(print|logging|Logger|debug|info|warn|warning|perf_counter|time\.\w+)\b",
        "cheap if rare; a loop stays compiled if it is under a test like `step % 100 == 0`",
    ),
    (
        r"random|Generator\b|RandomState|default_rng",
        "draw all the numbers before the loop, or pass them in as an array",
    ),
    (
        r"\b(i?[rh]?fft[2n]?|i?d[cs]tn?|\w*solve\w*|lstsq|svd|eig\w*|qr|inv|pinv|\w*sort\w*"
        r"|\w*partition|median|percentile|quantile|unique\w*)\b",
        "the library's own routine does this; the array code around it still compiles",
    ),
    (
        r"subclass of ndarray",
        "convert it with np.asarray first, if you need nothing of the subclass",
    ),
    (r"array of dtype|the dtype", "bool, integers, float16 to float64 and complex numbers compile"),
    (r"not aligned", "pass a copy, which NumPy aligns"),
    (r"make it an array|list of more than|listed items", "pass the items as one NumPy array"),
    (
        r"(writes|setting) the (attribute|global)|lives outside",
        "work on a local variable, and store it once at the end",
    ),
    (
        r"from outside the function|list that grows|\.append",
        "collect into a local list or a preallocated array, and hand that over at the end",
    ),
    (r"\btry\b|handler", "move work out of the `try`: what a handler could see is not fused"),
    (r"is a generator or a coroutine", "decorate the function that does each step instead"),
    (r"without source", "define the function in a file or a notebook cell"),
    (r"first import", "import it at the top of the module"),
    (r"do not settle|different types", "give the variable one dtype and rank on every path"),
    (r"more than 6[34] bits", "use np.int64 or np.uint64, or reduce the value with % or &"),
    (r"run time|a constant is needed", "make it a constant, or an argument that rarely changes"),
    (r"overlap|share memory", "pass a copy"),
    (r"cannot run on the GPU", 'move this part out of the kernel, or use device="cpu"'),
    (r"cannot be traced", "move the call out of hot loops; docs/supported.md lists what compiles"),
)
_OTHERWISE = "write it another way, or move it out of hot loops; see docs/supported.md"


def hint_for(reason: str) -> str:
    return next((hint for pattern, hint in _HINTS if re.search(pattern, reason)), _OTHERWISE)
