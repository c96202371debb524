"""Choosing which stages are computed together, tile by tile."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import replace
from itertools import combinations

from lower.analysis.accesses import crossed_axes, is_scatter
from lower.analysis.effects import effects, effects_in
from lower.analysis.lifetimes import MOST_KEPT, stored_whole
from lower.analysis.pins import pinned_tile
from lower.analysis.products import product_of
from lower.analysis.traversal import Place, entry_facts, map_inner
from lower.context import Context
from lower.notes import NotMerged
from lower.schedule.tiles.build import Site, tile_group
from lower.schedule.tiles.graph import Graph
from lower.schedule.tiles.halos import Group, Refusal, Stage, infer_bounds
from lower.schedule.tiles.wrapped import is_nest, is_quiet_nest, opened, unwrapped
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.expr import BOOL, Expr, Func, Read, Sym, is_op
from tracer.ir.program import Allocate, Block, For, Let, Program, Realize, Statement, While
from tracer.ir.walk import blocks_of, contains, find_all

_MAX_STAGES = 64  # bounds are inferred anew for each merge, so this keeps the pass linear
_MAX_SIBLINGS = 3  # tried for each stage


def group_and_tile_bare_nests(program: Program, context: Context) -> Program:
    """Nests under `np.errstate` and loops over rows stay out of the groups."""
    return group_and_tile(program, context, unwraps=False)


def group_and_tile(program: Program, context: Context, unwraps: bool = True) -> Program:
    aliases, matrices = find_aliases(program), _matrices(program)

    def visit(block: Block, place: Place, in_loop: bool) -> Block:
        if unwraps:
            block = tuple(piece for s in block for piece in opened(s))
        stages = {blocks_of(s)[0] for s in block if unwraps and is_quiet_nest(s)}
        turns = {s.body for s in block if isinstance(s, For | While)}
        block = map_inner(
            block,
            place,
            lambda b, at: b if b in stages else visit(b, at, in_loop or b in turns),
            Realize,
        )
        if not (stages or any(map(is_nest, block))):
            return block
        site = Site(place.facts, place.in_parallel, in_loop, matrices)
        return _Grouper(block, place, aliases, context, unwraps).run(site)

    return replace(program, body=visit(program.body, Place(entry_facts(program)), False))


def _matrices(program: Program) -> list[tuple[Expr, Expr]]:
    """Two sides of each array whose size is known on entry. Only a loop repays the proofs."""
    if not contains((For, While), program.body):
        return []
    funcs = (*program.inputs, *(s.func for s in find_all(Allocate, program.body)))
    fixed = set(program.parameters)
    shapes = ([n for n in func.extents if n.free and n.free <= fixed] for func in funcs)
    return [*dict.fromkeys(sides for shape in shapes for sides in combinations(shape, 2))]


def _in_the_way(s: Statement) -> str:
    if isinstance(s, Let) and (names := sorted(func.name for func in effects(s).reads)):
        return f"line {s.line} needs the finished {names[0]} between them"
    return f"line {s.line} has to run between them"


def _searches_flags(s: Realize, private: Set[Func]) -> bool:
    """Such a search mostly ends at once, and otherwise reads but a byte for each element."""
    d = s.definitions[0]
    if len(s.domain) != 1 or d.index or not d.combine or len(d.value.funcs) != 1:
        return False
    (flags,), test = d.value.funcs, d.value.args[0] if is_op(d.value, "where") else d.value
    is_bare = isinstance(test.args[0] if is_op(test, "logical_not") else test, Read)
    is_search = d.combine.name in ("logical_or", "logical_and", "minimum") and not d.pins
    return is_search and is_bare and flags.dtype == BOOL and flags not in private


class _Grouper:
    """Greedy, from the last stage back: a producer's halo depends on all of its consumers."""

    def __init__(
        self, block: Block, place: Place, aliases: Aliases, context: Context, unwraps: bool
    ) -> None:
        self.block, self.place, self.aliases, self.context = block, place, aliases, context
        self.graph = Graph(block, aliases)
        self.private = place.private(block)
        self.whole = stored_whole(block)
        self.users: defaultdict[Func, set[int]] = defaultdict(set)
        for node, used in enumerate(effects_in(block)):
            for func in used.funcs:
                self.users[func].add(node)
        nests = (unwrapped(s) if unwraps else (s, None) for s in block)
        self.stages = {
            node: Stage(s, wrapper)
            for node, (s, wrapper) in enumerate(nests)
            if isinstance(s, Realize)
            and s.domain
            and not s.definitions[0].loops
            and not is_scatter(s, s.definitions[0], place.facts)
            and not _searches_flags(s, self.private)
        }
        self.groups: dict[int, Group] = {}

    def run(self, site: Site) -> Block:
        readers: defaultdict[Func, list[int]] = defaultdict(list)
        for node, stage in reversed(self.stages.items()):
            if not self.context.options.group:
                continue
            consumers = self._clusters(f for f in self.graph.followers[node] if f in self.stages)
            if len(consumers) < 2 or not self._try_merge(node, consumers, quietly=True):
                for other in consumers:
                    self._try_merge(node, [other])
            operands = dict.fromkeys(
                a.func for a in stage.shifts if a.free.issuperset(stage.large) and a.func.ndim
            )
            siblings = self._clusters(n for f in operands for n in reversed(readers[f]))
            for other in [c for c in siblings if c not in consumers][:_MAX_SIBLINGS]:
                self._try_merge(node, [other], quietly=True)
            for func in operands:
                readers[func].append(node)
        result: list[Statement] = []
        for cluster in self.graph.in_order():
            if cluster in self.stages:
                result += tile_group(self._group(cluster), site, self.context)
            else:
                result.append(self.block[cluster])
        return tuple(result)

    def _clusters(self, nodes: Iterable[int]) -> list[int]:
        return list(dict.fromkeys(self.graph.cluster[node] for node in nodes))

    def _group(self, cluster: int) -> Group:
        """Most stages join another before anyone asks for their own bounds."""
        if cluster not in self.groups:
            self.groups[cluster] = self._bounds([cluster])
        return self.groups[cluster]

    def _bounds(self, nodes: list[int]) -> Group:
        inside = set(nodes)

        def is_private(func: Func) -> bool:
            return func in self.private and self.users[func] <= inside

        stages = [self.stages[node] for node in nodes]
        return infer_bounds(stages, is_private, self.aliases, self.place.facts)

    def _kept(self, nodes: list[int]) -> int:
        return len({f for node in nodes for f in effects(self.block[node]).reads & self.whole})

    def _try_merge(self, node: int, others: list[int], quietly: bool = False) -> bool:
        clusters = self._clusters([node, *others])
        if len(clusters) == 1:
            return True
        nodes = self.graph.nodes(clusters)
        try:
            if len(nodes) > _MAX_STAGES:
                raise Refusal("the group is full")
            if (blocker := self.graph.between(nodes)) is not None:
                raise Refusal(_in_the_way(self.block[blocker]))
            kept, parts = self._kept(nodes), map(self.graph.members.__getitem__, clusters)
            if kept > MOST_KEPT + 1 and kept > max(map(self._kept, parts)):
                raise Refusal("too many large arrays would be in memory at once")
            group = self._bounds(nodes)
            _respect_pins(group)
            _respect_rows(group)
            crossed = (
                c for c in clusters if c in self.groups or crossed_axes(self.stages[c].statement)
            )
            for part in map(self._group, crossed):
                if len(group.axes) < len(part.axes) and crossed_axes(part.anchor.statement):
                    raise Refusal("a transposition needs tiles along both of its axes")
        except Refusal as refusal:
            if not quietly:
                a, b = self.stages[node], self.stages[self.graph.members[clusters[1]][0]]
                self.context.notes.append(NotMerged(a.statement, b.statement, str(refusal)))
            return False
        self.groups[self.graph.merge(nodes)] = group
        return True


def _respect_rows(group: Group) -> None:
    """A sum down the columns would be cut into narrow strips, as for `a.mean(axis=0) @ b`."""
    for stage in group.stages:
        if len(stage.large) < 2 or not stage.definition.combine or product_of(stage.statement):
            continue
        cut = {axis.vars[stage] for axis in group.axes.values()}
        if stage.large[-1] in cut and stage.large[0] not in cut:
            raise Refusal(f"{stage.definition.func.name} is summed a whole row at a time")


def _respect_pins(group: Group) -> None:
    sizes: dict[Sym, int] = {}
    for stage in (stage for stage in group.stages if stage.definition.pins):
        func = stage.definition.func
        users = (s for s in group.stages if s.definition.func is not func)
        if any(pin.root for pin in stage.definition.pins) and any(
            access.func is func for user in users for access in user.shifts
        ):
            raise Refusal(f"{func.name} is scheduled to be computed whole")
        tiled = {axis.vars[stage]: var for var, axis in group.axes.items()}
        for own, size in pinned_tile([stage.statement]).items():
            if own in stage.large and (
                own not in tiled or sizes.setdefault(tiled[own], size) != size
            ):
                raise Refusal(f"{func.name} would lose its pinned tile")
