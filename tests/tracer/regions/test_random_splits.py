"""Wherever a function is split, it does the same things in the same order."""

import ast
import os
import random

import pytest

from tests.support import pretend_regions
from tests.support.split_programs import FaultError, World, Writer

PROGRAMS = int(os.environ.get("ACCEL_SPLIT_PROGRAMS", "150"))
CALLS = 8


def random_judge(seed):
    choices = random.Random(seed)
    failures = choices.choice((0.3, 0.6, 0.9))

    def judge(function, tree):
        if choices.random() < failures:
            nodes = [node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.expr)]
            return pretend_regions.failure_at(function, choices.choice(nodes))
        return pretend_regions.WORTHWHILE if choices.random() < 0.8 else pretend_regions.IDLE

    return judge


def history(text, seed, prepare):
    world = World(seed)
    names = world.names()
    pretend_regions.load(text, names)
    function = prepare(names["make"]())
    for _ in range(CALLS):
        try:
            world.note("result", function(names["Value"](1), names["Value"](2)))
        except (FaultError, NameError, AssertionError) as error:
            world.note("raised", "unbound" if isinstance(error, NameError) else error)
    return world.log


def check(seed):
    text = Writer(seed).program()
    try:
        compile(text, "", "exec")
    except SyntaxError:  # an assignment expression where Python allows none
        return None
    splitters = []

    def split(function):
        driver, splitter = pretend_regions.split_with(random_judge(seed), function)
        splitters.append(splitter)
        return driver

    assert history(text, seed, split) == history(text, seed, lambda f: f), f"seed {seed}\n{text}"
    return splitters[0]


@pytest.mark.parametrize("share", range(3))
def test_split_functions_behave_like_the_originals(share):
    splitters = [check(seed) for seed in range(share, PROGRAMS, 5)]
    assert sum(bool(splitter and splitter.parts) for splitter in splitters) > len(splitters) / 2
