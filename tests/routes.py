"""Operands for each route of the driver, as it plans with the small tuning."""

from typing import NamedTuple

from support import whole_numbers

import pysme

#: Over two tiles, which are wider with longer vectors.
GRAM_ROWS = max(135, 2 * pysme.info()["svl_bits"] // 8 + 7)


class Case(NamedTuple):
    route: str
    #: That of a core's kernel, and after a space the matrix unit's if it differs.
    entry: str | None
    a: tuple
    b: tuple
    #: What is done to the operands once they are filled.
    arrange: object = None
    is_threaded: bool = True
    #: Whether its k takes several blocks.
    is_deep: bool = True

    @property
    def is_for_blas(self):
        return len(self.a) == 2 and self is not ROUTES["packed"]


ROUTES = {
    "no product": Case("scale", None, (90, 0), (0, 140), is_threaded=False, is_deep=False),
    "one call": Case("direct", "block", (19, 21), (21, 31), is_threaded=False, is_deep=False),
    "vector times matrix": Case("blocked", "gemv_by_rows", (1, 75), (75, 301)),
    "vector times slim matrix": Case(
        "blocked", "gemv_by_rows", (1, 75), (75, 61), is_threaded=False, is_deep=False
    ),
    "matrix times vector": Case("blocked", "gemv_by_dots", (301, 75), (75, 1)),
    "stepped vector product": Case(
        "blocked", "gemv_by_rows", (1, 75), (75, 602), lambda a, b: (a, b[:, ::2])
    ),
    "long dot product": Case("split_k", "gemv_by_dots", (1, 2001), (2001, 1)),
    "few rows": Case("blocked", "block", (5, 75), (75, 301)),
    "few columns": Case("blocked", "block", (301, 75), (75, 15)),
    "rows by dots": Case(
        "blocked", "gemv_by_dots block", (2, 75), (301, 75), lambda a, b: (a, b.T)
    ),
    "short rows": Case("blocked", "tiny block", (3001, 3), (3, 2), is_deep=False),
    "outer products": Case(
        "blocked", "block", (3, 21), (3, 301), lambda a, b: (a.T, b), is_deep=False
    ),
    "long k": Case("split_k", "block", (17, 403), (403, 19)),
    "stack with a long k": Case("split_k", "block", (2, 17, 403), (2, 403, 19)),
    "gram": Case("blocked", "block", (GRAM_ROWS, 37), (0, 0), lambda a, _: (a, a.T)),
    "blocks": Case("blocked", "block", (83, 37), (37, 131)),
    "bands of columns": Case("blocked", "block", (37, 83), (37, 301), lambda a, b: (a.T, b)),
    "packed": Case("blocked", "block", (83, 37), (37, 131), lambda a, b: (a, pysme.pack(b))),
    "stack": Case("blocked", "block", (7, 17, 37), (7, 37, 19)),
    "swapped stack": Case(
        "blocked", "block", (3, 9, 4, 37), (3, 4, 37, 9), lambda a, b: (a.swapaxes(1, 2), b)
    ),
    "shared operand": Case("blocked", "block", (2, 35, 37), (40, 2, 37, 1)),
}


def operands(name, rng, dtype, fill=whole_numbers):
    case = ROUTES[name]
    a, b = fill(rng, case.a, dtype), fill(rng, case.b, dtype)
    return case.arrange(a, b) if case.arrange else (a, b)
