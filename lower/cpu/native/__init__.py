"""The small language in which the runtime and the entry are written, so no C compiler is needed.

It is Python in which every value is a signed 64-bit word. Such a module is imported for its
constants, but its functions never run as Python: `translate` turns them into LLVM source.

    x.field       the memory at x plus that field's offset; field names are unique across Records
    x[i]          the i-th word at x
    f             as a value, a function's address

Statements are assignment, `if`, `match` on constants, `while`, `for` over a `range` without a step,
`break`, `continue` and `return`. `//` and `%` truncate, and `and`, `or` and `not` give 0 or 1. A
parameter that C passes as an `int` is annotated `Int`.
"""
