"""Check the workloads against NumPy, then time NumPy, accel and the peers that are installed.

`python -m bench.sweep` tries other sizes, and `python -m bench.render` makes tables and a chart.
"""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from bench import measure, options, report, targets
from bench.contenders import ACCEL, FAST_MATH, ONE_THREAD, PEER_SETS, PEERS, is_installed


def peer_names(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    if unknown := [name for name in names if name not in PEERS]:
        raise argparse.ArgumentTypeError(
            f"no peer is called {unknown[0]!r}; choose from {', '.join(PEERS)}"
        )
    return names


def parse() -> argparse.Namespace:
    parser = options.new_parser("python -m bench", __doc__)
    add, positive = parser.add_argument, options.positive
    add("--scale", type=positive, default=1.0, help="multiplies the work in each")
    add("--seconds", type=positive, default=1.5, help="least time to sample each")
    add("--peers", type=peer_names, default=list(PEERS), help=f"none, or some of {','.join(PEERS)}")
    add(
        "--peer-cache",
        type=Path,
        default=measure.Settings.peer_cache,
        metavar="FOLDER",
        help="for the peers' compiled code; delete it to time their cold first calls again",
    )
    add("--warm", action="store_true", help="only compile and check the peers, to fill that cache")
    return options.parse(parser)


def main() -> int:
    given = parse()
    out = options.table_stream(given)
    peers = tuple(filter(is_installed, given.peers))
    settings = measure.Settings(given.scale, given.seconds, peers, given.peer_cache.resolve())
    missing = [name for name in given.peers if name not in peers]
    results = {"machine": report.machine(peers), "scale": given.scale, "missing": missing}
    print(report.about(results), file=out)
    if given.warm:
        with measure.Worker() as worker:
            for workload in (w for w in given.workloads if w.group in PEER_SETS):
                figures = measure.warm(worker, workload, settings)
                print(report.warmed(workload.name, figures), file=out, flush=True)
        return 0

    results["import_seconds"] = measure.import_seconds()
    rows = results["workloads"] = {}
    print(f"\n{report.heading()}", file=out)
    with measure.Worker() as worker:
        with measure.new_cache() as cache:
            results["small_call"] = worker.run(cache, measure.small_call, given.seconds / 3)
        for workload in (progress := tqdm(given.workloads, leave=False, disable=None)):
            progress.set_description(workload.name)
            rows[workload.name] = measure.measure(worker, workload, settings)
            progress.write(report.row(workload.name, rows[workload.name]), file=out)
            options.save(given, results, final=False)
    print(f"\n{targets.as_text(results)}", file=out)
    options.save(given, results)
    ours = [
        row["contenders"].get(name, {})
        for row in rows.values()
        for name in (ACCEL, ONE_THREAD, FAST_MATH)
    ]
    return int(any("failure" in figures for figures in ours))


if __name__ == "__main__":
    sys.exit(main())
