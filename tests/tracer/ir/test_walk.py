"""What is kept of a block must not outlive a change to it."""

from tracer.building.builder import Reserved
from tracer.ir.expr import TRUE
from tracer.ir.program import Exit, If, While
from tracer.ir.walk import contains, find_all, holders_of, statements_in


def test_statements_are_found_at_any_depth_in_order():
    first, second = Exit(0), Exit(1)
    block = (While(()), loop := While((branch := If(TRUE, (first,), (second,)),)))
    assert [*statements_in(block)] == [*block, branch, first, second]
    assert [*find_all((While, Exit), block[1:])] == [loop, first, second]
    assert holders_of(Exit, block) == [1] and not contains(If, block[:1])


def test_a_place_that_the_tracer_fills_later_is_looked_at_again():
    block = (While((place := Reserved(),)),)
    assert not contains(Exit, block)
    place.body.append(end := Exit(0))
    assert [*find_all(Exit, block)] == [end]
