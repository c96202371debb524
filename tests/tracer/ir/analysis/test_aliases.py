"""`find_aliases` names every two Funcs that share storage on some path through a program."""

import itertools
import random

import numpy as np

from tracer.ir import index
from tracer.ir.analysis.aliases import find_aliases
from tracer.ir.expr import BOOL, Func, Sym
from tracer.ir.program import (
    Allocate,
    For,
    Hold,
    HoldItem,
    If,
    Label,
    Leave,
    Program,
    Scope,
    Slot,
    Take,
    TakeItem,
)

SLOTS, LIST = [Slot("p"), Slot("q")], Slot("list")
TURNS = 3  # the most that a loop is followed for


def new_func(name):
    return Func(name, np.dtype(float), (), ())


def random_block(rng, funcs, labels, depth):
    funcs, block = list(funcs), []

    def inner(*label):
        return random_block(rng, funcs, [*labels, *label], depth - 1)

    for _ in range(rng.randint(1, 5)):
        func, slot = rng.choice(funcs[-3:]), rng.choice(SLOTS)
        kinds = ["allocate", "hold", "hold", "take", "take", "append", "item"]
        match rng.choice(kinds + ["if", "for", "scope"] * (depth > 0) + ["leave"] * len(labels)):
            case "allocate":
                block.append(Allocate(new_func("fresh")))
            case "hold":
                block.append(Hold(slot, func, index.ZERO))
            case "take":
                block.append(Take(new_func("taken"), slot))
            case "append":
                block.append(HoldItem(LIST, func, index.ZERO, Sym("position")))
            case "item":
                block.append(TakeItem(new_func("item"), LIST, Sym("position")))
            case "if":
                block.append(If(Sym("test", BOOL), inner(), rng.choice([(), inner()])))
            case "for":
                block.append(For(Sym("i"), Sym("n"), inner()))
            case "scope":
                block.append(Scope(label := Label("end"), inner(label)))
            case "leave":
                return (*block, Leave(rng.choice(labels)))
        if isinstance(block[-1], Allocate | Take):
            funcs.append(block[-1].func)
    return tuple(block)


class Paths:
    """Follows every path. A state is a set of pairs: a Func or a Slot, and storage that it has."""

    def __init__(self, overlapping):
        self.overlapping = overlapping
        self.sharing = set()  # pairs of Funcs
        self.leaving = {}

    def block(self, block, states):
        for s in block:
            states = self.statement(s, states)
        return self.without(block, states)

    def without(self, block, states):
        bound = {s.func for s in block if isinstance(s, Allocate | Take)}
        for label, left in self.leaving.items():
            self.leaving[label] = {
                frozenset(p for p in state if p[0] not in bound) for state in left
            }
        return {frozenset(pair for pair in state if pair[0] not in bound) for state in states}

    def statement(self, s, states):
        match s:
            case If():
                return self.block(s.then, states) | self.block(s.otherwise, states)
            case For():
                fresh = states
                for _ in range(TURNS):
                    fresh = self.block(s.body, fresh) - states
                    states = states | fresh
                return states
            case Scope():
                return self.block(s.body, states) | self.leaving.pop(s.label, set())
            case Leave():
                self.leaving[s.label] = self.leaving.get(s.label, set()) | states
                return set()
        return {after for state in states for after in self.step(s, state)}

    def step(self, s, state):
        def storage_of(holder):
            return [storage for other, storage in state if other is holder]

        if isinstance(s, Allocate):
            used = {storage for _, storage in state}
            yield state | {(s.func, next(k for k in itertools.count(2) if k not in used))}
        elif isinstance(s, Hold):
            kept = {pair for pair in state if pair[0] is not s.slot or isinstance(s, HoldItem)}
            yield frozenset({*kept, (s.slot, *storage_of(s.func))})
        else:
            for own in storage_of(s.slot):
                for other, storage in state:
                    shares = storage == own or (self.overlapping and {storage, own} == {0, 1})
                    if shares and isinstance(other, Func):
                        self.sharing.add((s.func, other))
                yield state | {(s.func, own)}


def test_funcs_that_share_storage_on_any_path_are_aliases():
    found = apart = 0
    for seed in range(500):
        rng, inputs = random.Random(seed), (new_func("a"), new_func("b"))
        start = [Hold(slot, func, index.ZERO) for slot, func in zip(SLOTS, inputs, strict=True)]
        start.append(HoldItem(LIST, inputs[0], index.ZERO, index.ZERO))
        body, overlaps = (
            (*start, *random_block(rng, inputs, [], 2)),
            rng.choice([(), (), (inputs,)]),
        )
        aliases, paths = find_aliases(Program(inputs, (), body, (), overlaps)), Paths(overlaps)
        paths.block(body, {frozenset(zip(inputs, range(2), strict=True))})
        for func, other in paths.sharing:
            assert other in aliases.of(func) and func in aliases.of(other), seed
            assert aliases.visible(func) or other not in inputs, seed
            found += 1
            apart += not aliases.of(func).issuperset(inputs)
    assert found > apart > 300
