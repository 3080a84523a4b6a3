from pathlib import Path

import pytest

SNAPSHOTS = Path(__file__).with_name("snapshots")


@pytest.fixture
def frozen(request):
    """Return a function that holds lines against their snapshot. `make snapshots` rewrites it."""

    def compare(name, lines):
        file, text = SNAPSHOTS / f"{name}.txt", "".join(f"{line}\n" for line in lines)
        if request.config.getoption("--update-snapshots"):
            file.write_text(text)
        assert text == file.read_text(), "if users' programs still work, run `make snapshots`"

    return compare
