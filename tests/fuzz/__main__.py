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
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor

from tqdm import tqdm

import accel
import lower
import tracer
from tests.fuzz.check import check, check_apart, describe
from tests.fuzz.generate import FAMILIES, family_of, generate
from tests.fuzz.reduce import reduce
from tests.fuzz.stages import STAGES

_BATCH = 40  # programs for each child
_QUICK_SHARE = 10  # with --quick, one program of `arrays` in this many goes through every stage


def planned(seed, given):
    """A seed's family, its case and its stages. Only a kernel can serve the other families."""
    family = given.family or family_of(seed)
    is_staged = family == "arrays" and not (given.quick and seed % _QUICK_SHARE)
    return family, generate(seed, family), tuple(given.stages) if is_staged else ("kernel",)


def check_batch(seeds, given):
    families, cases, stages = zip(*(planned(seed, given) for seed in seeds), strict=True)
    verdicts = check_apart(list(zip(cases, stages, strict=True)))
    return list(zip(seeds, families, verdicts, strict=True))


def checked(seeds, given):
    batches = [seeds[start : start + _BATCH] for start in range(0, len(seeds), _BATCH)]
    pool = ProcessPoolExecutor(given.jobs, multiprocessing.get_context("fork"))
    try:
        for batch in pool.map(check_batch, batches, [given] * len(batches)):
            yield from batch
    finally:
        pool.shutdown(cancel_futures=True)


def reduced(case, stages, failure, seconds):
    if failure.kind == "hang":
        return case, failure  # each try would take too long
    if failure.kind != "crash":
        stages = (failure.stage,)

    def still_fails(candidate):
        found = check_apart([(candidate, stages)])[0].failure
        return found is not None and found.kind == failure.kind

    case = reduce(case, still_fails, seconds)
    return case, check_apart([(case, stages)])[0].failure or failure


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="only these seeds")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--family", choices=FAMILIES, help="otherwise each seed chooses one")
    parser.add_argument(
        "--stages", nargs="+", choices=STAGES, default=list(STAGES), help="for the family `arrays`"
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"one program of `arrays` in {_QUICK_SHARE} takes those stages, the others the kernel",
    )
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
        check(generate(seed), ["kernel"])
    gc.freeze()  # or each child's collector would copy every page


def main(given):
    end = time.monotonic() + given.seconds
    _load_compiler()
    failed, declined, programs, compiled = defaultdict(list), Counter(), Counter(), Counter()
    chosen = given.seeds or range(given.start, given.start + given.count)
    for seed, family, verdict in tqdm(checked(chosen, given), total=len(chosen), disable=None):
        programs[family] += 1
        compiled[family] += verdict.ran_compiled
        declined.update({re.sub(r"\d+", "N", reason) for reason in verdict.declined})
        if failure := verdict.failure:
            seeds = failed[f"{family}, {failure.stage}: {failure.kind}"]
            seeds.append(seed)
            if len(seeds) <= given.repeats:
                _, case, stages = planned(seed, given)
                tqdm.write(describe(seed, *reduced(case, stages, failure, given.reduce)))
                sys.stdout.flush()
        if time.monotonic() > end:
            break
    print(f"{programs.total()} programs, {sum(map(len, failed.values()))} failed")
    for family, count in programs.most_common():
        print(f"{count:6} {family}, of which {compiled[family]} passed with a call compiled whole")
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
