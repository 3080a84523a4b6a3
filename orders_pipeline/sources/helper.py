"""Map raw parts in another process, since Python's threads take turns at it.

A helper only computes. It ends when its parent does, and at any fault, which the parent then
meets and reports by mapping that part itself.
"""

import gc
import signal
import subprocess
import sys
from multiprocessing.connection import Connection, Pipe

from orders_pipeline.lake import batches
from orders_pipeline.lake.batches import Part
from orders_pipeline.settings.source import SourceSettings
from orders_pipeline.sources import open_source
from orders_pipeline.sources.columnar import Columnar, columnar


class Helper:
    """For one thread at a time."""

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._line, self._far_end = Pipe()
        self._process: subprocess.Popen[bytes] | None = None

    def map(self, part: Part, content: bytes) -> Columnar | None:
        try:
            if not self._far_end.closed:
                self._start()
            self._line.send((self._settings, part, content))
            mapped: Columnar = self._line.recv()
        except (OSError, EOFError):
            return None
        return mapped

    def _start(self) -> None:
        with self._far_end:  # left open here, it would hide the helper's end
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=self._far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def stop(self) -> None:
        self._line.close()
        if self._process:
            self._process.kill()
            self._process.wait()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(100_000)
    line, source = Connection(sys.stdin.fileno()), None
    while True:
        settings, part, content = line.recv()
        source = source or open_source(settings)
        line.send(columnar(source, part.entity, batches.pages_in(content, part, part.key)))


if __name__ == "__main__":
    _serve()
