"""The loop IR as one C function, which needs only the standard library."""

from __future__ import annotations

from lower.c import helpers, interface, storage
from lower.c.errors import NoCForm
from lower.c.prepare import prepare
from lower.c.source import Source, identifier
from lower.c.statements import Function
from lower.target import Target
from tracer.ir.analysis.aliases import has_fields, returns_lists
from tracer.ir.program import Program

__all__ = ["NoCForm", "emit"]


def emit(loops: Program, target: Target, name: str = "kernel") -> str:
    """A C11 translation unit that defines `accel_<name>`. Raises NoCForm if it would need NumPy."""
    if returns_lists(loops):
        raise NoCForm("returning a list of arrays has no C form")
    if has_fields(loops):
        raise NoCForm("the fields of a structured array have no C form")
    name = f"accel_{identifier(name.rpartition('.')[2])}"  # without its class or outer function
    library = helpers.Library(target.has_fma)
    source = Source()
    signature = interface.Signature(name, loops, source)
    Function(source, library, loops, prepare(loops.body)).write()
    parts = [
        signature.comment(),
        interface.PRELUDE,
        *signature.types(),
        *storage.definitions(library),
        *library.definitions.values(),
        f"{signature.prototype()}\n{{\n{source.text()}\n}}",
    ]
    return "\n\n".join(parts) + "\n"
