"""What a user can do about each kind of refusal."""

from tracer.traces.refusals import Why

HINTS = {
    Why.OTHER: "write it another way, or move it out of hot loops; see docs/supported.md",
    Why.LIMIT: "decorate smaller parts of the function, or turn unrolled steps into a loop",
    Why.UNPAID: "loop over arrays and not over long lists; strict=True compiles at any cost",
    Why.KEEPS_CHANGING: "pass it as an array or a float, which need no code of their own",
    Why.LONE: "decorate the code around it, with which it can fuse; strict=True compiles it",
    Why.CALL: "the code around it compiles, and so does a loop if it is under `step % 100 == 0`",
    Why.SUBCLASS: "convert it with np.asarray first, if you need nothing of the subclass",
    Why.DTYPE: "docs/supported.md lists the dtypes that compile, and what works on each",
    Why.MANY_ITEMS: "pass the items as one NumPy array",
    Why.OUTSIDE_WRITE: "make this change outside the loop; see docs/objects.md",
    Why.HANDLER: "move the work inside this `try` to a function of its own",
    Why.GENERATOR: "decorate the function that does each step instead",
    Why.NO_SOURCE: "define the function in a file or a notebook cell",
    Why.FIRST_IMPORT: "import it at the top of the module",
    Why.MIXED_TYPES: "give the variable one dtype and rank on every path",
    Why.LARGE_INT: "use np.int64 or np.uint64, or reduce the value with % or &",
    Why.RUN_TIME_VALUE: "make it a constant, or an argument that rarely changes",
    Why.OVERLAP: "pass a copy",
    Why.ERRSTATE: "only 'ignore' and 'warn' compile, and underflow has to be ignored",
    Why.DEVICE: 'use device="auto" to run where the arrays are, or move this part out',
    Why.PIN: "change that pin, or leave it out and let inference choose",
    Why.FAULT: "this is a fault in accel; ACCEL_DEBUG=1 shows its traceback",
}
