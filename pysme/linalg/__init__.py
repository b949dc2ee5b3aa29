"""Solves and factorisations, with the signatures of ``numpy.linalg`` and ``scipy.linalg``.

Every function takes stacks, and ``threads=``. float32 is computed in float32.

>>> solve([[2, 0], [0, 4]], [2, 2])
array([1. , 0.5])
>>> cho_solve(cho_factor([[4, 0], [0, 16]]), [2, 2])
array([0.5  , 0.125])
"""

from numpy.linalg import LinAlgError

from pysme.linalg._factors import cho_factor, cho_solve, lu_factor, lu_solve, solve_triangular
from pysme.linalg._least_squares import lstsq
from pysme.linalg._qr import qr
from pysme.linalg._square import cholesky, det, inv, slogdet, solve

__all__ = [
    "LinAlgError",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
]
