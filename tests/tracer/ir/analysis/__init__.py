"""What the compiler proves, against every point of small domains.

A prover may say "not known", so each test also counts its proofs: silence alone does not pass.
"""
