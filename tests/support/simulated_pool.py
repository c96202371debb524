"""The pool's own source, run on any number of imagined cores with a clock and a cache each.

Each native function becomes a generator that yields at every access to memory. The thread whose
clock is furthest behind goes next, and a line that another core has written takes time to fetch.
"""

import ast
import heapq
import inspect
import itertools
import random
from collections import defaultdict

from lower.cpu.native.words import FIELDS
from lower.cpu.runtime import pool, rounds, shared, shares

MISS_NS, WAKE_NS, PAUSE_NS = 100, 20_000, 60
_LINE = 128
_PLACES = {"POOL": 1 << 20, "JOB": 2 << 20, "TEAM": 3 << 20, "SEATS": 4 << 20}
_UNUSED = "begin drop_gil fail free accel_poll accel_get_flags accel_set_flags give_back_blocks"
_UNUSED += " create_monitor enter_monitor leave_monitor signal_monitor current_core move_off_core"


class _AsGenerators(ast.NodeTransformer):
    def _parsed(self, text, *nodes):
        return ast.parse(text.format(*map(ast.unparse, nodes)), mode="eval").body

    def _address(self, node):
        if isinstance(node, ast.Subscript):
            return self._parsed("({}) + 8 * ({})", self.visit(node.value), self.visit(node.slice))
        return self._parsed(f"({{}}) + {FIELDS[node.attr][0]}", self.visit(node.value))

    def visit_FunctionDef(self, node):
        node.decorator_list, node.body = [], [self.visit(s) for s in node.body]
        node.body += ast.parse("return\nyield").body
        return node

    def visit_Attribute(self, node):
        if isinstance(node, ast.Attribute) and node.attr.isupper():
            return node
        return self._parsed("(yield {}, None)", self._address(node))

    visit_Subscript = visit_Attribute

    def visit_Assign(self, node):
        if isinstance(place := node.targets[0], ast.Name):
            return self.generic_visit(node)
        return ast.Expr(self.visit(self._parsed("atomic_swap({}, {})", place, node.value)))

    def visit_AugAssign(self, node):
        if isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        return self.visit(ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value)))

    def visit_Call(self, node):
        if (name := node.func.id) in ("min", "max", "range"):
            return self.generic_visit(node)
        if name.startswith(("atomic_", "compare_and")):
            node.args = [self._address(node.args[0]), *map(self.visit, node.args[1:])]
            return ast.YieldFrom(node)
        return ast.YieldFrom(self.generic_visit(node))


def _translated():
    modules = rounds, shares, pool
    trees = (ast.parse(inspect.getsource(module)) for module in modules)
    functions = [f for tree in trees for f in tree.body if isinstance(f, ast.FunctionDef)]
    source = ast.unparse(
        ast.fix_missing_locations(ast.Module([*map(_AsGenerators().visit, functions)], []))
    )
    names = {name: value for module in modules for name, value in vars(module).items()}
    return compile(source, "<pool>", "exec"), names | _PLACES


_CODE, _NAMES = _translated()


def _changing(change):
    def primitive(address, *operands):
        return (yield address, lambda old: change(old, *operands))

    return primitive


def _lasting(nanoseconds, result=lambda *_: 0):
    def primitive(*arguments):
        yield nanoseconds
        return result(*arguments)

    return primitive


class SimulatedPool:
    """With `stalls`, a worker loses its core for a while before that share of its accesses."""

    def __init__(self, threads, stalls=0.0):
        self.memory = defaultdict(int, {_PLACES["POOL"]: threads})
        self.holders, self.free_at = defaultdict(set), defaultdict(int)
        self.writers = defaultdict(set)  # of each line
        self.misses = defaultdict(int)  # of each thread
        self.now = self.thread = self.sleeps = 0
        self.stalls, self.random, self.ready = stalls, random.Random(threads), []
        heap = itertools.count(8 << 20, 1 << 16)
        self.native = _NAMES | dict.fromkeys(_UNUSED.split(), _lasting(0))
        self.native |= {
            "atomic_load": lambda address: (yield address, None),
            "atomic_swap": _changing(lambda old, new: new),
            "atomic_add": _changing(lambda old, more: old + more),
            "compare_and_swap": _changing(lambda old, seen, new: new if old == seen else old),
            "invoke": lambda task, call, closure, first, end: closure(first, end),
            "nanoseconds": _lasting(20, lambda: self.now + 1),
            "start_thread": _lasting(WAKE_NS, self._start),
            "wait_in_monitor": _lasting(WAKE_NS, self._count_sleep),
            **dict.fromkeys(("stack", "calloc"), _lasting(0, lambda *_: next(heap))),
            **dict.fromkeys(("yield_core", "nap"), _lasting(500)),
            "pause": _lasting(PAUSE_NS),
        }
        exec(_CODE, self.native)
        self.call = next(heap)

    def _start(self, serve, seat):
        number = (seat - _PLACES["SEATS"]) // shared.SEAT_BYTES
        heapq.heappush(self.ready, (self.now, number, serve(seat), None))
        return number

    def _count_sleep(self, monitor):
        self.sleeps += 1

    def job(self, turns, turn_ns, places=None):
        """Run one. Gives its time, and for each turn the threads that have run it."""
        done, start = [[] for _ in range(turns)], self.now

        def task(first, end):
            yield sum(map(turn_ns, range(first, end)))
            for turn in range(first, end):
                done[turn].append(self.thread)

        work = 25 * sum(map(turn_ns, range(turns)))
        self._run(self.native["accel_in_rounds"](self.call, 1, task, turns, work, places or turns))
        return self.now - start, [*map(tuple, done)]

    def end_call(self):
        self._run(self.native["end_region"]())

    def serial(self, nanoseconds):
        self._run(_lasting(nanoseconds)())

    def _run(self, caller):
        heapq.heappush(self.ready, (self.now, 0, caller, None))
        while True:
            self.now, self.thread, steps, answer = heapq.heappop(self.ready)
            try:
                step = steps.send(answer)
            except StopIteration:
                return
            delay, answer = self._access(*step) if isinstance(step, tuple) else (step, None)
            if self.stalls and self.thread and self.random.random() < self.stalls:
                delay += self.random.choice((300, 3000, 30_000))
            heapq.heappush(self.ready, (self.now + delay, self.thread, steps, answer))

    def _access(self, address, change):
        """Cores can read a line side by side, but must take turns to write it."""
        line, old, me = address // _LINE, self.memory[address], {self.thread}
        is_hit = self.holders[line] == me if change else self.thread in self.holders[line]
        end = self.now + 1 if is_hit else max(self.now, self.free_at[line]) + MISS_NS
        self.misses[self.thread] += not is_hit
        if change:
            self.memory[address], self.holders[line], self.free_at[line] = change(old), me, end
            self.writers[line] |= me
        else:
            self.holders[line] |= me
        return end - self.now, old
