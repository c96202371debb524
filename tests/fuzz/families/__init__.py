"""Kinds of random program. Each aims at one part of the contract; `generate` lists them."""
