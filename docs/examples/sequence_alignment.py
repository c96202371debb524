"""Bioinformatics: where a read fits a genome best, by Smith-Waterman local alignment.

Scalar loops with branches, which NumPy cannot speed up and a kernel runs as machine code.
"""

import numpy as np

import accel
from accel import kernel

SIZE = 2000  # bases in the genome
MATCH, MISMATCH, GAP = 2, -1, -2


@kernel
def best_alignment(read, genome):
    """The best score, and where in the genome that alignment ends."""
    score = np.zeros((len(read) + 1, len(genome) + 1), np.int64)
    for i in range(1, len(read) + 1):
        for j in range(1, len(genome) + 1):
            pair = MATCH if read[i - 1] == genome[j - 1] else MISMATCH
            gap = max(score[i - 1, j], score[i, j - 1]) + GAP
            score[i, j] = max(0, score[i - 1, j - 1] + pair, gap)
    return score.max(), score.max(axis=0).argmax()


def main(size=SIZE):
    rng = np.random.default_rng(0)
    genome = rng.choice(np.frombuffer(b"ACGT", np.uint8), size)
    start = size // 2
    read = np.delete(genome[start : start + 60], [20, 41])
    print(accel.compare(best_alignment, read, genome))

    score, end = best_alignment(read, genome)
    print(f"\nThe read was cut from {start}:{start + 60}. It aligns up to {end}, scoring {score}")


if __name__ == "__main__":
    main()
