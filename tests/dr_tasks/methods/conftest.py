import os
import sys

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes the user's files, all with one time, so that Python's cached bytecode looks fresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    tops = set()

    def write(**files):
        for name, text in files.items():
            path = tmp_path / f"{name.replace('_IN_', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            os.utime(path, (1e9, 1e9))
            tops.add(name.partition("_IN_")[0])

    yield write
    for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
        del sys.modules[name]
