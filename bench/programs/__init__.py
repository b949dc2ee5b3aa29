"""Ordinary programs, which know nothing of the library that they measure.

Each follows a tutorial of another package, on made-up data of a size that takes about a second. It
imports and loads at its top, and its ``main`` does the work and returns some numbers to compare.
"""
