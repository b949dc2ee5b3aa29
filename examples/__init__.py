"""Whole programs. Each says at its top how to run it."""
