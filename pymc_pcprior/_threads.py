"""How many threads linear algebra may use."""

import threading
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


class _OneThread:
    """The limit belongs to the process, so the first fit to enter sets it and the last restores it."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = _libraries().limit(limits=1)
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


_ONE_THREAD = _OneThread()


def threads_for(size: int) -> AbstractContextManager[Any]:
    """Keep to one thread, unless square matrices of this size are large.

    NumPy and SciPy each bring a BLAS whose idle threads spin. Going back and forth between the two
    then makes small problems several times slower than one thread would.
    """
    return nullcontext() if size >= _LARGE else _ONE_THREAD
