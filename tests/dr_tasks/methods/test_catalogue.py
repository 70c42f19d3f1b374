import json
import subprocess
import sys

import pytest

from nearfar.dr_tasks.methods.catalogue import descriptions
from nearfar.dr_tasks.methods.registry import describe, find_method, method_names

PROGRAM = """
import json, sys
from nearfar.dr_tasks.methods.catalogue import descriptions
print(json.dumps([descriptions(), "numpy" in sys.modules]))"""


def test_the_second_listing_is_the_same_and_imports_no_method(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = [describe(find_method(name)) for name in method_names()]
    assert descriptions() == expected
    assert json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM])) == [expected, False]
    next(tmp_path.glob("nearfar/*.json")).write_text("{")
    assert descriptions("PCA") == [describe(find_method("pca"))]
    with pytest.raises(ValueError, match="Did you mean 'tsne'"):
        descriptions("tsen")
