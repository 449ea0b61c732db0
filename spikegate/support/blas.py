"""Limits BLAS to one thread.

Threads gain little on small matrix products, and their synchronization makes those products thirty
times slower when another process occupies one core.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)
_lock = Lock()
_active_limit = ExitStack()
_reference_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the `with` block.

    The limit is process-wide, so it is reference-counted: the last exit restores the previous one.
    """
    global _reference_count
    with _lock:
        if not _reference_count:
            _active_limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _active_limit.close()
