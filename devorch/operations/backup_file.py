"""A backup's container: a private zip file, whose comment has the checksum of all the rest."""

import errno
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from devorch.errors import BadInput

MARK = b"devorch backup, sha256 "
DIGITS = 64


@contextmanager
def writing(file: Path) -> Iterator[ZipFile]:
    """Yield a new archive. It takes the place of an earlier backup only once it is whole."""
    if file.exists() and not (
        file.is_file() and (not file.stat().st_size or _stated_checksum(file))
    ):
        raise BadInput(f"{file} exists, and is no backup. Name a new file.")
    handle, name = tempfile.mkstemp(prefix=f".{file.name}.", dir=file.parent)  # for its owner only
    draft = Path(name)
    try:
        with os.fdopen(handle, "r+b") as stream:
            with ZipFile(stream, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                archive.comment = MARK + b"0" * DIGITS
                yield archive
            stream.flush()
            stream.seek(-DIGITS, os.SEEK_END)
            stream.write(_checksum(draft))
            stream.flush()
            os.fsync(handle)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def add_folder(archive: ZipFile, folder: Path, name: str) -> None:
    """Add a folder's ordinary files. An agent may be writing there, so no link is followed."""
    if not folder.is_dir():
        return
    for path, _, files, parent in os.fwalk(folder):
        place = Path(name, Path(path).relative_to(folder))
        if str(place).isprintable():
            archive.mkdir(str(place))
            for file in filter(str.isprintable, files):
                _add_file(archive, parent, place / file)


def _add_file(archive: ZipFile, parent: int, name: Path) -> None:
    try:
        handle = os.open(name.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ELOOP, errno.ENXIO):  # gone, a link, or a socket
            return
        raise
    with os.fdopen(handle, "rb") as source:
        if stat.S_ISREG(mode := os.fstat(handle).st_mode):
            entry = ZipInfo(str(name))
            entry.external_attr, entry.compress_type = mode << 16, ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)


def unpack(file: Path, folder: Path) -> None:
    """Check a backup, and unpack it into an empty folder."""
    stated = _stated_checksum(file)
    if not stated:
        raise BadInput(f"{file} is not a backup of devorch, or its end is missing.")
    if stated != _checksum(file):
        raise BadInput(f"{file} is damaged: its checksum does not match.")
    with ZipFile(file) as archive:
        for entry in archive.infolist():
            path = Path(archive.extract(entry, folder))  # which never leaves the folder
            if entry.external_attr >> 16 & stat.S_IXUSR:
                path.chmod(0o700)


def _stated_checksum(file: Path) -> bytes:
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - len(MARK) - DIGITS))
        end = stream.read()
    return end.removeprefix(MARK) if end.startswith(MARK) else b""


def _checksum(file: Path) -> bytes:
    digest, left = hashlib.sha256(), file.stat().st_size - DIGITS
    with file.open("rb") as stream:
        while chunk := stream.read(min(left, 2**20)):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest().encode()
