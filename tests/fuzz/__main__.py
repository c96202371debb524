"""Check many random programs, and reduce those that fail."""

import argparse
import contextlib
import gc
import importlib
import multiprocessing
import os
import pkgutil
import re
import sys
import tempfile
import time
from collections import Counter

from tqdm import tqdm

import accel
import lower
import tracer
from tests.fuzz.check import Failure, Verdict, check, describe
from tests.fuzz.generate import generate
from tests.fuzz.reduce import reduce
from tests.fuzz.stages import STAGES

_BATCH = 40  # programs for each child
_HANG_SECONDS = 120


def check_apart(cases, stages):
    """Verdicts from a forked child, so that a crash or a hang is one more kind of failure."""

    def work():
        gc.disable()  # the child is short-lived
        for case in cases:
            writer.send(check(case, stages))

    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child, verdicts = context.Process(target=work), []
    child.start()
    writer.close()
    try:
        while len(verdicts) < len(cases):
            if not reader.poll(_HANG_SECONDS):
                verdicts.append(Verdict(Failure(stages[-1], "hang", f"over {_HANG_SECONDS} s")))
                break
            verdicts.append(reader.recv())
    except EOFError:
        child.join()
        verdicts.append(Verdict(Failure(stages[-1], "crash", f"exit status {child.exitcode}")))
    child.kill()
    child.join()
    rest = cases[len(verdicts) :]
    return verdicts + (check_apart(rest, stages) if rest else [])


def checked_cases(seeds, stages):
    for start in range(0, len(seeds), _BATCH):
        batch = seeds[start : start + _BATCH]
        cases = [generate(seed) for seed in batch]
        yield from zip(batch, cases, check_apart(cases, stages), strict=True)


def reduced(case, failure, stages, seconds):
    if failure.kind not in ("crash", "hang"):
        stages = (failure.stage,)

    def still_fails(candidate):
        found = check_apart([candidate], stages)[0].failure
        return found is not None and found.kind == failure.kind

    case = reduce(case, still_fails, seconds)
    return case, check_apart([case], stages)[0].failure or failure


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="only these seeds")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--reduce", type=float, default=60, help="seconds to spend on a failure")
    parser.add_argument("--repeats", type=int, default=3, help="failures to show of each kind")
    return parser.parse_args()


def _load_compiler():
    """Once, for all children; so they also share one version of sources that are being edited."""
    for package in accel, tracer, lower:
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                with contextlib.suppress(ModuleNotFoundError):  # it needs an optional package
                    importlib.import_module(module.name)
    for seed in range(3):
        check(generate(seed))
    gc.freeze()  # or each child's collector would copy every page


def main(given):
    stages, end = tuple(given.stages), time.monotonic() + given.seconds
    _load_compiler()
    failed, declined, checked, guarded = {}, Counter(), 0, 0
    chosen = given.seeds or range(given.start, given.start + given.count)
    for seed, case, verdict in tqdm(checked_cases(chosen, stages), total=len(chosen), disable=None):
        checked += 1
        guarded += case.guard is not None
        declined.update({re.sub(r"\d+", "N", reason) for reason in verdict.declined})
        if failure := verdict.failure:
            seeds = failed.setdefault(f"{failure.stage}: {failure.kind}", [])
            seeds.append(seed)
            if len(seeds) <= given.repeats:
                tqdm.write(describe(seed, *reduced(case, failure, stages, given.reduce)))
                sys.stdout.flush()
        if time.monotonic() > end:
            break
    failures = sum(map(len, failed.values()))
    print(f"{checked} programs, {guarded} against guard pages, {failures} failed")
    for kind, seeds in sorted(failed.items()):
        print(f"{len(seeds):6} {kind}; seeds", *seeds[:12])
    for reason, count in declined.most_common(20):
        print(f"{count:6} left to Python: {reason}")
    return int(bool(failed))


if __name__ == "__main__":
    tqdm.monitor_interval = 0  # its thread would not survive a fork
    with tempfile.TemporaryDirectory(prefix="accel-fuzz-") as cache:
        os.environ["ACCEL_CACHE_DIR"] = cache
        sys.exit(main(parse_arguments()))
