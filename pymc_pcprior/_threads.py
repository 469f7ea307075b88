"""How many threads linear algebra may use."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that it is found)
from threadpoolctl import ThreadpoolController

_LARGE = 700


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """The number of threads that the user lets BLAS have."""
    return max([1, *(library.num_threads for library in _libraries().lib_controllers)])


def threads_for(size: int) -> AbstractContextManager[Any]:
    """Keep to one thread, unless square matrices of this size are large.

    NumPy and SciPy each bring a BLAS whose idle threads spin. Going back and forth between the two
    then makes small problems several times slower than one thread would.
    """
    return nullcontext() if size >= _LARGE else _libraries().limit(limits=1)
