"""Count the workloads in which each of the CPU's passes changes the program.

A pass that fires in one or two is a special case, and a candidate for a more general one.
"""

import argparse
from collections.abc import Sequence

from bench import suite
from bench.codegen import SCALE
from lower import pipeline
from lower.context import Context
from lower.cpu.host import host_target
from tracer.ir.printer import format_program
from tracer.python import trace
from tracer.traces.trace import History


def firings(workloads: Sequence[suite.Workload]) -> dict[str, list[str]]:
    """For each pass, the names of the workloads that it changes."""
    found: dict[str, list[str]] = {run.__name__: [] for run in pipeline.PASSES}
    for workload in workloads:
        program = trace(workload.function, workload.inputs(SCALE), {}, History()).program
        context, text = Context(pipeline.CPU, host_target()), format_program(program)
        for run in pipeline.PASSES:
            before, program = program, run(program, context)
            changed = text if program is before else format_program(program)
            if changed != text and workload.name not in found[run.__name__]:
                found[run.__name__].append(workload.name)
            text = changed
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.passes", description=__doc__)
    parser.add_argument("names", nargs="*", help="sets or workloads; by default, all")
    parser.add_argument("--name", type=int, default=6, metavar="N", help="list up to so many")
    given = parser.parse_args()
    try:
        workloads = [w for w in suite.select(given.names) if w.compiles_whole]
    except ValueError as error:
        parser.error(str(error))
    for name, changed in firings(workloads).items():
        listed = ", ".join(changed) if len(changed) <= given.name else ""
        print(f"{name:24}{len(changed):4} of {len(workloads)}  {listed}".rstrip())


if __name__ == "__main__":
    main()
