"""The directory that a build writes to.

A build replaces only files that an earlier build wrote and that have not changed since, and only
once it has succeeded. Until then its tools run in a new subdirectory of `work/`.
"""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from spikegate.reports import artifacts
from spikegate.reports.manifest import (
    MANIFEST,
    has_digest,
    hash_contents,
    read_manifest,
    write_manifest,
)
from spikegate.reports.unlisted_outputs import recognize_outputs
from spikegate.support.errors import UserError
from spikegate.support.files import get_cache_directory, write_atomically

_SCRATCH_PREFIX = "unfinished-"
_BACKUP_PREFIX = "backup-"


class OutputDirectory:
    """A locked directory, and the files that one build writes to it.

    `names` are the products, and `work_names` the tools' files that are kept under `work/`.
    A build that has `work_names` supersedes the last such build, whose other files it removes.
    """

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        work_names: Sequence[str],
        input_paths: Sequence[Path],
    ) -> None:
        self.path = path
        self._work_directory = path / artifacts.WORK_DIRECTORY
        self._work_names = {f"{artifacts.WORK_DIRECTORY}/{name}": name for name in work_names}
        self._names = [*names, *self._work_names]
        self._input_paths = input_paths
        self._scratch_directory: Path | None = None

    def check_replaceable(self) -> None:
        """Raise an error that names each file to be replaced that no build wrote."""
        for directory in (self.path, self._work_directory) if self._work_names else (self.path,):
            if os.path.lexists(directory) and not directory.is_dir():
                raise UserError(f"{directory}: is not a directory; choose another output directory")
        existing = [name for name in self._names if os.path.lexists(self.path / name)]
        if input_name := next(filter(self._is_input, existing), None):
            raise UserError(f"{self.path / input_name}: is an input, and would be overwritten")
        owned = self._find_owned_files(existing)
        if conflicts := [str(self.path / name) for name in existing if name not in owned]:
            raise UserError(
                f"{', '.join(conflicts)}: not written by a spikegate build, or changed since; "
                "move or delete, or choose another output directory"
            )

    def create_scratch_directory(self) -> Path:
        """Return an empty directory for the tools. It is kept, with their logs, on failure."""
        self._work_directory.mkdir(parents=True, exist_ok=True)
        self._scratch_directory = self._create_subdirectory(_SCRATCH_PREFIX)
        return self._scratch_directory

    def commit(self, files: Mapping[str, bytes]) -> None:
        """Write `files` and the tools' files to temporary files, then rename them all."""
        contents: dict[str, bytes | Path] = {**files}
        if scratch := self._scratch_directory:
            work_files = {name: scratch / base for name, base in self._work_names.items()}
            contents |= {name: path for name, path in work_files.items() if path.exists()}
        digests = {name: [hash_contents(data)] for name, data in contents.items()}
        self.check_replaceable()  # again, for edits made during the build
        previous = read_manifest(self.path)
        obsolete = self._find_owned_files(self._list_superseded_files(previous) - contents.keys())
        with ExitStack() as signal_stack, ExitStack() as rename_stack:
            for name, data in contents.items():
                temporary = rename_stack.enter_context(write_atomically(self.path / name))
                if isinstance(data, Path):
                    shutil.copyfile(data, temporary)
                else:
                    temporary.write_bytes(data)
            unlisted = self._back_up_files((contents.keys() | obsolete) - previous.keys())
            signal_stack.enter_context(_defer_signals())
            # After a crash between two renames, both versions of each file are still recognised.
            known = previous | unlisted
            transitional = {name: known.get(name, []) + digest for name, digest in digests.items()}
            write_manifest(self.path, known | transitional)
            rename_stack.close()
            for name in obsolete:
                (self.path / name).unlink()
            remaining = {name: previous[name] for name in previous.keys() - obsolete}
            write_manifest(self.path, remaining | digests)
            if scratch:
                self._scratch_directory = None
                shutil.rmtree(scratch)
                self._remove_unfinished_builds()

    def record_failure(self) -> None:
        """List the scratch directory's files in a manifest, so that a later build removes them."""
        if scratch := self._scratch_directory:
            self._remove_unfinished_builds()
            paths = filter(Path.is_file, scratch.iterdir())
            write_manifest(scratch, {path.name: [hash_contents(path)] for path in paths})

    def _find_owned_files(self, names: Sequence[str] | set[str]) -> set[str]:
        manifest = read_manifest(self.path)
        listed = {name for name in names if name in manifest}
        unchanged = {name for name in listed if has_digest(self.path / name, manifest[name])}
        return unchanged | recognize_outputs(self.path, set(names) - listed)

    def _list_superseded_files(self, manifest: Mapping[str, list[str]]) -> set[str]:
        if not self._work_names:
            return set()
        names = {*artifacts.ASIC_FILES, *artifacts.BITSTREAMS}
        if self._scratch_directory:  # and otherwise the last build's work files are still current
            names |= {name for name in manifest if name.startswith(f"{artifacts.WORK_DIRECTORY}/")}
        return {name for name in names if not self._is_input(name)}

    def _is_input(self, name: str) -> bool:
        path = self.path / name
        return path.exists() and any(map(path.samefile, self._input_paths))

    def _back_up_files(self, names: set[str]) -> dict[str, list[str]]:
        """Copy the files that were recognised without a manifest. Return their digests."""
        existing = [name for name in names if (self.path / name).exists()]
        if existing:
            self._work_directory.mkdir(exist_ok=True)
            backup_directory = self._create_subdirectory(_BACKUP_PREFIX)
            for name in existing:
                (backup_directory / name).parent.mkdir(exist_ok=True)
                shutil.copy2(self.path / name, backup_directory / name)
        return {name: [hash_contents(self.path / name)] for name in existing}

    def _create_subdirectory(self, prefix: str) -> Path:
        name = Path(tempfile.mkdtemp(prefix=prefix, dir=self._work_directory)).name
        return self._work_directory / name

    def _remove_unfinished_builds(self) -> None:
        """Remove what earlier failed builds left, except for files that have changed since."""
        for manifest_path in self._work_directory.glob(f"{_SCRATCH_PREFIX}*/{MANIFEST}"):
            directory = manifest_path.parent
            with suppress(OSError, UserError):
                for name, digests in read_manifest(directory).items():
                    is_input = self._is_input(str((directory / name).relative_to(self.path)))
                    if has_digest(directory / name, digests) and not is_input:
                        (directory / name).unlink()
                manifest_path.unlink()
                directory.rmdir()


@contextmanager
def lock_output_directory(
    path: Path,
    names: Sequence[str],
    work_names: Sequence[str] = (),
    input_paths: Sequence[Path] = (),
) -> Iterator[OutputDirectory]:
    """Raise at once if the build could not be committed, and lock `path` against other builds."""
    output = OutputDirectory(path, names, work_names, input_paths)
    # Builds of differently named cores write no common product, but they share the manifest.
    lock_name = hash_contents(os.fsencode(path.resolve()))
    try:
        lock = FileLock(get_cache_directory("locks") / lock_name).acquire(blocking=False)
    except Timeout:
        raise UserError(f"{path}: another build is using this directory") from None
    with lock:
        output.check_replaceable()
        try:
            yield output
        except BaseException:
            with suppress(OSError):
                output.record_failure()
            raise


@contextmanager
def _defer_signals() -> Iterator[None]:
    """Deliver SIGINT and SIGTERM after the block. Only the main thread can be interrupted."""
    received: list[int] = []
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    handler = signal.signal(number, lambda signum, _: received.append(signum))
                    stack.callback(signal.signal, number, handler or signal.SIG_DFL)
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
