"""The machine that code is made for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracer.ir.expr import DType
    from tracer.ir.ops import Op

CACHE_LINE = 64  # bytes, on most CPUs


@dataclass(frozen=True)
class Target:
    """What scheduling and code generation need to know about a CPU."""

    triple: str
    cpu: str
    features: str  # in LLVM's spelling: "+avx2,+fma,-avx512f"
    l1_bytes: int = 32 * 1024
    l2_bytes: int = 512 * 1024
    l3_bytes: int = 32 * 1024 * 1024
    line_bytes: int = CACHE_LINE

    def has(self, feature: str) -> bool:
        return f",+{feature}," in f",{self.features},"

    @property
    def has_fma(self) -> bool:
        """Whether it has a fused multiply-add, which only x86 gained late."""
        return self.has("fma") or not self.triple.startswith("x86")

    def has_routine(self, op: Op, dtype: DType) -> bool:
        """Whether the op has a vector routine of our own here, and needs no loop of NumPy's."""
        is_arm = self.triple.startswith(("aarch64", "arm64"))
        return bool(op.routine_for(dtype)) and (is_arm or (self.has_fma and self.has("avx2")))

    @property
    def vector_bits(self) -> int:
        return 512 if self.has_masks else 256 if self.has("avx2") else 128

    @property
    def has_masks(self) -> bool:
        """Whether a load or store of some lanes costs about as much as one of all."""
        return self.has("avx512bw") and self.has("avx512vl") and self.has("avx512dq")
