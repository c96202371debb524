"""Problem sizes for the workloads of this package."""


def size(full, scale, power=1, least=4):
    """An extent whose ``power``-th power grows linearly with ``scale``."""
    return max(least, round(full * scale ** (1 / power)))
