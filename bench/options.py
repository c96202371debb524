"""The command-line options that the benchmark and the sweep share."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any, TextIO

from bench import suite


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise ValueError(text)
    return value


def new_parser(prog: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=prog, description=description)
    parser.add_argument("names", nargs="*", help=f"sets ({', '.join(suite.SETS)}) or workloads")
    parser.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write JSON to this file, or with no FILE print it and send the table to stderr",
    )
    return parser


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    given = parser.parse_args()
    try:
        given.workloads = suite.select(given.names)
    except ValueError as error:
        parser.error(str(error))
    if given.json and not Path(given.json).parent.is_dir():
        parser.error(f"there is no folder for {given.json}")
    return given


def table_stream(given: argparse.Namespace) -> TextIO:
    return sys.stderr if given.json == "-" else sys.stdout


def save(given: argparse.Namespace, results: dict[str, Any], final: bool = True) -> None:
    """A file is rewritten as results come in, so that an interrupted run keeps what it has."""
    text = json.dumps(results, indent=1)
    if given.json and given.json != "-":
        Path(given.json).write_text(text + "\n")
    elif given.json and final:
        print(text)
