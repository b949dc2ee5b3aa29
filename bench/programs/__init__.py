"""Ordinary programs, which know nothing of the library that they measure."""
