"""Solves and decompositions, with the signatures of ``numpy.linalg`` and ``scipy.linalg``.

Every function takes stacks, ``threads=`` and ``reproducible=``. float32 is computed in float32.

>>> solve([[2, 0], [0, 4]], [2, 2])
array([1. , 0.5])
>>> cho_solve(cho_factor([[4, 0], [0, 16]]), [2, 2])
array([0.5  , 0.125])
"""

from numpy.linalg import LinAlgError

from pysme.linalg._factors import cho_factor, cho_solve, lu_factor, lu_solve, solve_triangular
from pysme.linalg._least_squares import lstsq
from pysme.linalg._qr import qr
from pysme.linalg._rank import matrix_rank, pinv
from pysme.linalg._spectra import eigh, eigvalsh, svd, svdvals
from pysme.linalg._square import cholesky, det, inv, slogdet, solve

__all__ = [
    "LinAlgError",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matrix_rank",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]
