"""What the pipeline asks of a lake."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orders_pipeline.errors import Cause, Problem


class Lake(ABC):
    """Files under slash-separated keys. Each write is seen whole or not at all."""

    faults: tuple[type[Exception], ...] = (OSError,)

    @abstractmethod
    def url(self, key: str) -> str: ...

    @abstractmethod
    def write(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def read(self, key: str) -> bytes: ...

    @abstractmethod
    def upload(self, key: str, file: Path) -> None:
        """Store a local file, which the caller no longer needs."""

    @abstractmethod
    def local_copy(self, key: str, scratch: Path) -> Path:
        """A readable path for the key; where it must be downloaded, under `scratch`."""

    @abstractmethod
    def keys(self, folder: str) -> list[str]:
        """Every key below the folder, sorted."""

    @abstractmethod
    def delete(self, keys: list[str]) -> None: ...

    @contextmanager
    def _explaining(self, action: str, key: str) -> Iterator[None]:
        try:
            yield
        except self.faults as error:
            message = f"cannot {action} {self.url(key)}: {error}"
            raise Problem(Cause.LAKE, message, transient=True) from None
