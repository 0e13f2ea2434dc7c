"""`figures/` and `report.html`, which may lie among a user's own files."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock

from citc_jax.errors import UserError
from citc_jax.store.files import replacing, write_text

TITLE = "Regret and complexity: "
"""Every report's title begins with this."""
_UNRECORDED = ("calibration", "refined", "susceptibilities")
"""Format 1 drew these tables' figures without recording them."""


class Figures:
    """It records the names that it writes, and replaces or deletes no file by another name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.directory, self.page = folder / "figures", folder / "report.html"
        self._record = self.directory / ".written"

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """A second writer waits."""
        with filelock.FileLock(self._folder / ".report.lock"):
            yield

    def require_page_is_ours(self) -> None:
        if self.page.exists():
            with self.page.open("rb") as file:
                if f"<title>{TITLE}".encode() not in file.read(1000):
                    raise _foreign(self.page)

    def add(self, files: Mapping[str, bytes]) -> None:
        recorded = self._recorded()
        for name in files.keys() - recorded:
            table = name.partition(".")[0].partition("_")[0]
            is_old = table in _UNRECORDED and (self._folder / f"{table}.csv").exists()
            if (self.directory / name).exists() and not is_old:
                raise _foreign(self.directory / name)
        write_text(self._record, "\n".join(sorted(recorded | files.keys())))
        for name, content in files.items():
            with replacing(self.directory / name) as file:
                file.write(content)

    def write_report(self, page: str, files: Mapping[str, bytes]) -> None:
        """Also deletes our figures that this report lacks, which would pass for current."""
        self.add(files)
        stale = self._recorded() - files.keys()
        for file in self.directory.iterdir():
            if file.name in stale:
                file.unlink()
        write_text(self._record, "\n".join(sorted(files)))
        write_text(self.page, page)

    def _recorded(self) -> set[str]:
        exists = self._record.exists()
        return set(self._record.read_text(errors="replace").split()) if exists else set()


def _foreign(path: Path) -> UserError:
    return UserError(f"{path} was not written by citc, and would be replaced: move it away")
