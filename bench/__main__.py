"""Check the workloads against NumPy, then time them against it."""

import argparse
import json
import sys
from pathlib import Path

from tqdm import tqdm

from bench import report, suite
from bench.measure import measure


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise ValueError(text)
    return value


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"sets ({', '.join(suite.SETS)}) or workloads")
    parser.add_argument("--scale", type=positive, default=1.0, help="multiplies the work in each")
    parser.add_argument("--seconds", type=positive, default=1.0, help="least time to sample each")
    parser.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write JSON to this file, or with no FILE print it and send the table to stderr",
    )
    given = parser.parse_args()
    try:
        workloads = suite.select(given.names)
    except ValueError as error:
        parser.error(str(error))
    if given.json and not Path(given.json).parent.is_dir():
        parser.error(f"there is no folder for {given.json}")

    table = sys.stderr if given.json == "-" else sys.stdout
    print(report.heading(), file=table)
    results: report.Results = {}
    for workload in (progress := tqdm(workloads, unit="workload", leave=False)):
        progress.set_description(workload.name)
        results[workload.name] = measure(workload, given.scale, given.seconds)
        progress.write(report.row(workload.name, results[workload.name]), file=table)
    print(f"\n{report.footer(results)}", file=table)

    if given.json:
        text = json.dumps(report.as_json(results, given.scale), indent=2)
        if given.json == "-":
            print(text)
        else:
            Path(given.json).write_text(text + "\n")
    return int(any(row["accel"].failure for row in results.values()))


if __name__ == "__main__":
    sys.exit(main())
