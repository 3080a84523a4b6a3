"""Map raw parts in another process, since Python's threads take turns at it.

A helper only computes. It ends when its parent does, and at any fault, which the parent then
meets and reports by mapping that part itself.
"""

import gc
import pickle
import signal
import subprocess
import sys

from orders_pipeline.lake import batches
from orders_pipeline.lake.batches import Part
from orders_pipeline.settings.source import SourceSettings
from orders_pipeline.sources import open_source
from orders_pipeline.sources.columnar import Columnar, columnar


class Helper:
    """For one thread at a time."""

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._process: subprocess.Popen[bytes] | None = None

    def map(self, part: Part, content: bytes) -> Columnar | None:
        try:
            process = self._process = self._process or _start()
            assert process.stdin and process.stdout
            pickle.dump((self._settings, part, content), process.stdin)
            process.stdin.flush()
            mapped: Columnar = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return mapped

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()


def _start() -> subprocess.Popen[bytes]:
    line, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    return subprocess.Popen(line, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(100_000)
    source = None
    while True:
        settings, part, content = pickle.load(sys.stdin.buffer)
        source = source or open_source(settings)
        mapped = columnar(source, part.entity, batches.pages_in(content, part, part.key))
        pickle.dump(mapped, sys.stdout.buffer, protocol=5)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
