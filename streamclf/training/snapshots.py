"""A replica cached on disk, for a fast start. The log is the truth: a snapshot in doubt is dropped."""

import logging
import os
import re
import tempfile
import time
import zipfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from streamclf.errors import StreamclfError
from streamclf.settings import Settings
from streamclf.training.edits import Edits
from streamclf.training.records import Manifest
from streamclf.training.replica import Replica
from streamclf.training.version import ModelVersion

logger = logging.getLogger(__name__)

FORMAT = 2
_UNUSED_SECONDS = 3600


class Snapshots:
    """The snapshot of one fleet, log and set of settings. Background jobs and commands use it."""

    def __init__(self, settings: Settings, manifest: Manifest) -> None:
        self._settings = settings
        self._manifest = manifest
        try:
            self._folder = settings.snapshot.dir.expanduser()
        except RuntimeError:
            raise StreamclfError("this user has no home folder for snapshots; set snapshot.dir") from None
        name, lineage = settings.fleet.name, ModelVersion.of(settings, manifest).lineage
        self._log_prefix = f"{name}-{manifest.short_name}-"
        self._of_this_fleet = re.compile(rf"{re.escape(name)}-[0-9a-f]{{8}}-\w{{8}}\.(npz|partial)")
        self.path = self._folder / f"{name}-{lineage}.npz"
        parts = (FORMAT, version("streamclf"), manifest.log, lineage, settings.metrics.window)
        self._identity = " ".join(map(str, parts))

    def load(self, log_end: int) -> Replica | None:
        # A deleted log's snapshots hold text that no erasure would ever reach.
        self._delete(lambda path: not path.name.startswith(self._log_prefix))
        replica = Replica(self._settings, self._manifest, Edits())
        try:
            # The archive's checksums catch damage.
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                if str(archive["identity"]) != self._identity:
                    raise ValueError("it was made from another log, release or settings")
                replica.restore(archive)
            if replica.state.position > log_end:
                raise ValueError("it is ahead of the log")
        except FileNotFoundError:
            return None
        except (
            OSError,
            EOFError,
            ValueError,
            KeyError,
            TypeError,
            RuntimeError,
            zipfile.BadZipFile,
        ) as fault:
            logger.warning(
                "the snapshot is unusable; rebuilding from the log",
                extra={"path": str(self.path), "reason": str(fault)},
            )
            return None
        return replica

    def save(self, replica: Replica) -> None:
        """Write atomically, for the owner alone to read. The replica must not learn meanwhile."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Old files were left half written by a crash, or belong to earlier settings.
            self._delete(
                lambda path: path != self.path and time.time() - path.stat().st_mtime > _UNUSED_SECONDS
            )
            handle, name = tempfile.mkstemp(dir=self._folder, prefix=self._log_prefix, suffix=".partial")
            try:
                with os.fdopen(handle, "wb") as file:
                    np.savez(file, allow_pickle=False, identity=self._identity, **replica.arrays())
                    file.flush()
                    os.fsync(handle)
                Path(name).replace(self.path)
            finally:
                Path(name).unlink(missing_ok=True)
        except OSError as fault:
            logger.warning("cannot write a snapshot", extra={"path": str(self.path), "reason": str(fault)})

    def drop(self) -> None:
        """Delete all of the fleet's snapshots, of any log and settings, since they may hold erased text."""
        self._delete(lambda _: True)

    def _delete(self, unwanted: Callable[[Path], bool]) -> None:
        for path in self._folder.glob("*"):
            try:
                if self._of_this_fleet.fullmatch(path.name) and unwanted(path):
                    path.unlink()
            except FileNotFoundError:
                continue
            except OSError as fault:
                logger.error("cannot delete a snapshot", extra={"path": str(path), "reason": str(fault)})
