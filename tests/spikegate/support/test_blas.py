import numpy as np  # noqa: F401 (loads BLAS)
from threadpoolctl import ThreadpoolController

from spikegate.support.blas import limit_blas_threads


def get_thread_counts(controller):
    return [library["num_threads"] for library in controller.info()]


def test_last_exit_restores_the_previous_limit():
    with limit_blas_threads():
        controller = ThreadpoolController().select(user_api="blas")
        library_paths = [library["filepath"] for library in controller.info()]
        controller = controller.select(filepath=[path for path in library_paths if "numpy" in path])

    first_context = limit_blas_threads()
    second_context = limit_blas_threads()
    with controller.limit(limits=2):
        first_context.__enter__()
        second_context.__enter__()
        first_context.__exit__(None, None, None)
        assert get_thread_counts(controller) == [1]
        second_context.__exit__(None, None, None)
        assert get_thread_counts(controller) == [2]
