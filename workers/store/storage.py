"""The places where replies can rest: a folder or an S3 bucket. Every call here blocks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote, urlsplit

from evalq.providers.errors import InputError
from evalq.providers.installing import require
from evalq.providers.private_files import create_private, make_private_folder

_FORMS = "Write it as file:///ABSOLUTE/FOLDER or s3://BUCKET/PREFIX."
_CONNECT_S, _SILENCE_S, _ATTEMPTS = 3, 10, 3


class Storage(Protocol):
    """A file that is not there is a FileNotFoundError, and any other failure an OSError."""

    def read(self, name: str, start: int, length: int) -> bytes:
        """Returns fewer bytes if the file ends first."""

    def write(self, name: str, data: bytes) -> None:
        """Returns once the file is durable."""

    def delete(self, name: str) -> None: ...

    def names(self) -> list[str]: ...


def normal_url(written: str) -> str:
    """Checks the URL, and writes it so that two URLs of one place are equal."""
    try:
        url = urlsplit(written.strip())
    except ValueError as error:
        raise InputError(f"EVALQ_REPLIES_URL is no URL. {_FORMS}") from error
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError(
            f"EVALQ_REPLIES_URL takes no credentials and no options. {_FORMS} For S3, set "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if url.scheme == "file" and url.netloc in ("", "localhost") and url.path.startswith("/"):
        return Path(os.path.normpath(unquote(url.path))).as_uri()
    if url.scheme == "s3" and url.netloc:
        return "/".join(["s3:/", url.netloc, *filter(None, url.path.split("/"))])
    raise InputError(f"EVALQ_REPLIES_URL is {written!r}. {_FORMS}")


def open_storage(url: str) -> Storage:
    parts = urlsplit(url)
    if parts.scheme == "s3":
        return Bucket(parts.netloc, parts.path.lstrip("/"))
    return Folder(path_of(url))


def path_of(file_url: str) -> Path:
    return Path(unquote(urlsplit(file_url).path))


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def make(self) -> None:
        """Creates the folder. `write` does not, or it would write under an unmounted volume."""
        make_private_folder(self.path)
        for folder in self.path.parents[:2]:
            _sync(folder)

    def read(self, name: str, start: int, length: int) -> bytes:
        with (self.path / name).open("rb") as file:
            file.seek(start)
            return file.read(length)

    def write(self, name: str, data: bytes) -> None:
        try:
            with create_private(self.path / name) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError:  # Otherwise each attempt on a full disk would leave a partial file.
            self.delete(name)
            raise
        _sync(self.path)

    def link(self, other: "Folder", name: str) -> bool:
        """Hard-links the other folder's file into this one. Returns whether that worked."""
        try:
            with suppress(FileExistsError):
                os.link(other.path / name, self.path / name)
        except OSError:
            return False
        _sync(self.path)
        return True

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
        with suppress(
            OSError
        ):  # The folder is removed with its last file, as a bucket's prefix is.
            self.path.rmdir()

    def names(self) -> list[str]:
        return [path.name for path in self.path.iterdir()]


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Bucket:
    """Its address and credentials are found as by any AWS tool, and never come from Redis."""

    def __init__(self, bucket: str, prefix: str) -> None:
        require("botocore", "s3", "Keeping replies in S3")
        from botocore.config import Config
        from botocore.session import Session

        self._bucket, self._prefix = bucket, f"{prefix}/"
        config = Config(
            connect_timeout=_CONNECT_S,
            read_timeout=_SILENCE_S,
            retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
            # Not every S3 knows the newer checksums, and a file has its own.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with _as_os_errors():
            # The AWS command line reads AWS_REGION first, but botocore never does.
            region = os.environ.get("AWS_REGION") or None
            self._client = Session().create_client("s3", region, config=config)

    def read(self, name: str, start: int, length: int) -> bytes:
        with _as_os_errors():
            span = f"bytes={start}-{start + length - 1}"
            return bytes(self._client.get_object(**self._at(name), Range=span)["Body"].read())
        return b""  # The file ends before `start`.

    def write(self, name: str, data: bytes) -> None:
        with _as_os_errors():
            self._client.put_object(**self._at(name), Body=data)

    def delete(self, name: str) -> None:
        with _as_os_errors():
            self._client.delete_object(**self._at(name))

    def names(self) -> list[str]:
        with _as_os_errors():
            lister = self._client.get_paginator("list_objects_v2")
            pages = lister.paginate(Bucket=self._bucket, Prefix=self._prefix)
            keys = [each["Key"] for page in pages for each in page.get("Contents", ())]
        return [key.removeprefix(self._prefix) for key in keys]

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}


@contextmanager
def _as_os_errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        if code != "InvalidRange":
            raise (FileNotFoundError if code == "NoSuchKey" else OSError)(str(error)) from error
    except (BotoCoreError, ValueError) as error:
        raise OSError(str(error)) from error
