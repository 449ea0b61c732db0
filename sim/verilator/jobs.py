"""A thread pool that kills its jobs' simulators and compilers when the caller raises."""

import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from types import TracebackType
from typing import Any, Literal

_thread_state = threading.local()


class JobPool(ThreadPoolExecutor):
    """If its `with` block raises, it kills every process that its jobs started by `run_process`."""

    def __init__(self, worker_count: int | None = None) -> None:
        super().__init__(worker_count, initializer=setattr, initargs=(_thread_state, "pool", self))
        self._process_lock = threading.Lock()
        self._processes: set[subprocess.Popen] = set()
        self._is_cancelled = False

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> Literal[False]:
        if error_type:
            with self._process_lock:
                self._is_cancelled = True
                for process in self._processes:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        self.shutdown(cancel_futures=bool(error_type))
        return False

    def run_process(self, command: Sequence[str], **options: Any) -> subprocess.CompletedProcess:
        """Run `command` with Popen's `options`. Raise CancelledError if the pool is cancelled."""
        with self._process_lock:
            if self._is_cancelled:
                raise CancelledError
            # In a new process group, so that make's compilers are killed with it.
            process = subprocess.Popen(
                command, process_group=0, stdin=subprocess.DEVNULL, **options
            )
            self._processes.add(process)
        stdout, stderr = process.communicate()
        with self._process_lock:
            self._processes.remove(process)
            if self._is_cancelled:
                raise CancelledError
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def run_process(command: Sequence[str], **options: Any) -> subprocess.CompletedProcess:
    """Run `command` like `subprocess.run`. Inside a `JobPool` job, the pool can kill it."""
    if pool := getattr(_thread_state, "pool", None):
        return pool.run_process(command, **options)
    return subprocess.run(command, **options)
