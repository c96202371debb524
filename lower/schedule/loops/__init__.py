"""Passes over the loops that the user wrote."""

from tracer import on_demand

__getattr__ = on_demand.submodules(
    __name__,
    "block_routines call_blas delay_checks distribute_loops feed_serial_nests finish_tiles "
    "forward_stores hoist_invariants mask_index_sets pack_by_bits parallelize_loops "
    "predicate_branches share_products skew_loops tile_bins tile_recurrences tile_time "
    "vectorize_loops",
)
