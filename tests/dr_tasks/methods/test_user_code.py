"""A user's method gets a new key whenever it would give another map, and keeps it otherwise."""

import math
import subprocess
import sys
from functools import partial
from importlib import import_module

import cloudpickle
import numpy as np
import pytest

import nearfar
from nearfar.dr_tasks.encoders.encoder import find_encoder
from nearfar.dr_tasks.methods import source_files
from nearfar.dr_tasks.methods.method import Shape
from nearfar.dr_tasks.methods.recipe import make_recipe
from nearfar.dr_tasks.methods.registry import find_method
from nearfar.storage.core.store import make_ref

X = np.random.default_rng(0).normal(size=(20, 2))
SKLEARN = (
    "from sklearn.pipeline import make_pipeline\nfrom sklearn.preprocessing import FunctionTransformer\n"
)
HELPER = "def scale(x): return x * GAIN"


def recipe(method, **params):
    return make_recipe(find_method(method), params, Shape(20, 2, 2), 0)


def key(method, **params):
    return make_ref("embeddings", recipe(method, **params).identity())


# Each multiplies by GAIN, which stands for a digit that is then edited. _IN_ stands for a slash.
EDITS = {
    "the body": {"theirs": "def mine(x): return x * GAIN"},
    "a constant": {"theirs": "G = GAIN\ndef mine(x): return x * G"},
    "a default": {"theirs": "def mine(x, g=GAIN): return x * g"},
    "another function": {"theirs": f"{HELPER}\ndef mine(x): return scale(x)"},
    "a lambda in a pipeline": {
        "theirs": f"{SKLEARN}P = make_pipeline(FunctionTransformer(lambda x: x * GAIN))\n"
        "def mine(x): return P.fit_transform(x)"
    },
    "a function in a transformer": {
        "theirs": f"{SKLEARN}{HELPER}\nT = FunctionTransformer(scale)\ndef mine(x): return T.transform(x)"
    },
    "a property": {
        "theirs": "class C:\n @property\n def g(self): return GAIN\ndef mine(x): return x * C().g"
    },
    "a class method": {
        "theirs": "class C:\n @classmethod\n def g(cls): return GAIN\ndef mine(x): return x * C.g()"
    },
    "a base class": {"theirs": "class B: g = GAIN\nclass C(B): pass\ndef mine(x): return x * C.g"},
    "a dataclass": {
        "theirs": "import dataclasses\n@dataclasses.dataclass\nclass C:\n g: int = GAIN\n"
        "def mine(x): return x * C().g"
    },
    "an enum": {"theirs": "import enum\nclass E(enum.Enum): A = GAIN\ndef mine(x): return x * E.A.value"},
    "a named tuple": {
        "theirs": "import typing\nclass T(typing.NamedTuple): g: int = GAIN\ndef mine(x): return x * T().g"
    },
    "an instance": {"theirs": "class C:\n def __call__(self, x): return x * GAIN\nmine = C()"},
    "a partial": {"theirs": "import functools\nmine = functools.partial(lambda x, g: x * g, g=GAIN)"},
    "a decorator": {
        "theirs": "import functools\ndef d(f):\n return functools.wraps(f)(lambda x: f(x) * GAIN)\n"
        "@d\ndef mine(x): return x"
    },
    "a cache": {
        "theirs": "import functools\n@functools.cache\ndef g(): return GAIN\nmine = lambda x: x * g()"
    },
    "a look-up by name": {"theirs": f"{HELPER}\ndef mine(x): return globals()['scale'](x)"},
    "beside a lock": {
        "theirs": "import threading\nL = threading.Lock()\ndef mine(x):\n with L: return x * GAIN"
    },
    "an import": {"theirs": "import aid\ndef mine(x): return aid.scale(x)", "aid": HELPER},
    "a star import": {"theirs": "from aid import *\ndef mine(x): return scale(x)", "aid": HELPER},
    "an import's import": {
        "theirs": "from aid import G\ndef mine(x): return x * G",
        "aid": "from deep import G",
        "deep": "G = GAIN",
    },
    "a name taken from elsewhere": {"theirs": "from aid import scale as mine", "aid": HELPER},
    "an import inside": {"theirs": "def mine(x):\n from aid import scale\n return scale(x)", "aid": HELPER},
    "import_module": {
        "theirs": "import importlib\ndef mine(x): return importlib.import_module('aid').scale(x)",
        "aid": HELPER,
    },
    "a relative import inside": {
        "theirs_IN___init__": "def mine(x):\n from .inner import aid\n return aid.scale(x)",
        "theirs_IN_inner_IN___init__": "",
        "theirs_IN_inner_IN_aid": HELPER,
    },
    "a folder without __init__": {
        "theirs": "def mine(x):\n import lib.aid\n return lib.aid.scale(x)",
        "lib_IN_aid": HELPER,
    },
    "modules that import each other": {
        "theirs": "import aid\nG = GAIN\ndef mine(x): return aid.scale(x)",
        "aid": "import theirs\ndef scale(x): return x * theirs.G",
    },
}


def with_gain(files, gain):
    return {name: text.replace("GAIN", str(gain)) for name, text in files.items()}


@pytest.mark.parametrize("files", EDITS.values(), ids=EDITS)
def test_an_edit_gives_a_new_key_and_the_new_map_and_its_undoing_the_old_key(write, files):
    keys = []
    for gain in (2, 3, 2):
        write(**with_gain(files, gain))
        keys.append(key("theirs:mine"))
        np.testing.assert_array_equal(nearfar.embed(X, "theirs:mine"), gain * X)
        assert (key("theirs:mine"), recipe("theirs:mine").notes) == (keys[-1], ())
    assert keys[0] == keys[2] != keys[1]


def test_an_encoder_is_keyed_likewise(write):
    identities = []
    for gain in (2, 3, 2):
        write(**with_gain(EDITS["an import inside"], gain))
        identities.append((encoder := find_encoder("theirs:mine")).identity)
        np.testing.assert_array_equal(encoder(X), gain * X)
    assert identities[0] == identities[2] != identities[1]


def test_a_worker_without_the_files_runs_each_version_and_another_process_has_the_same_key(write, tmp_path):
    sent = []
    for name in ("a relative import inside", "a folder without __init__"):
        for gain in (2, 3):
            write(**with_gain(EDITS[name], gain))
            sent.append(cloudpickle.dumps(find_method("theirs:mine")))
        for module in [one for one in sys.modules if one.startswith(("theirs", "lib."))]:
            del sys.modules[module]
        (tmp_path / ("theirs" if "relative" in name else "lib")).rename(tmp_path / name)
    write(stable="import numpy\nS = {'a', 'b', 'c'}\nA = numpy.eye(2)\ndef mine(x): return x @ A * len(S)")
    program = f"""
import pickle, sys
for data in pickle.load(sys.stdin.buffer):
    print(pickle.loads(data).forms[0].fit.args[0](1))
sys.path.append({str(tmp_path)!r})
from nearfar.dr_tasks.methods.registry import find_method
print(find_method("stable:mine").version)"""
    done = subprocess.run([sys.executable, "-c", program], input=cloudpickle.dumps(sent), capture_output=True)
    assert done.stdout.decode().split() == ["2", "3", "2", "3", find_method("stable:mine").version], (
        done.stderr
    )


def test_one_file_gives_different_keys_by_the_values_that_its_functions_hold(write):
    write(
        theirs="G = 1\ndef mine(x): return x * G\ndef make(m): return lambda x: x @ m\n"
        "AB = lambda x: x, lambda x: -x"
    )
    theirs = import_module("theirs")
    assert key(theirs.make(np.eye(2))) == key(theirs.make(np.eye(2))) != key(theirs.make(-np.eye(2)))
    assert key(theirs.AB[0]) != key(theirs.AB[1])
    assert key(partial(np.round, decimals=1)) != key(partial(np.round, decimals=2))
    before, theirs.G = key(theirs.mine), 2  # as from the command line
    assert key(theirs.mine) != before


def test_a_stated_version_stands_for_what_the_function_reads(write):
    write(theirs="def mine(x): return x")
    mine = import_module("theirs").mine
    keys = [key(mine), key(mine, version=1), key(mine, version="2024-05")]
    mine.version = 7
    assert len({*keys, key(mine)}) == 4
    np.testing.assert_array_equal(nearfar.embed(X, mine, version=1), X)


def test_an_installed_package_counts_by_its_version(write, monkeypatch):
    write(theirs="def mine(x):\n import scipy.linalg\n return x")
    before, installed = key("theirs:mine"), source_files._installed
    monkeypatch.setattr(source_files, "_installed", lambda top: "99" if top == "scipy" else installed(top))
    assert key("theirs:mine") != before


def fitted_anew(method, **params):
    (note,) = recipe(method, **params).notes
    assert note.code == "unknown-source" and key(method, **params) != key(method, **params)
    return note


def test_code_whose_source_cannot_be_known_is_fitted_anew_with_the_reason(write):
    exec("def mine(x): return x", cell := {"__name__": "__main__"})
    assert "mine is in no source file" in fitted_anew(cell["mine"])
    write(theirs="def mine(x, f=None): return x * 2", other="def mine(x, name='os'): return __import__(name)")
    assert "as in a notebook" in fitted_anew("theirs:mine", f=cell["mine"])
    assert "whose name it computes" in fitted_anew("other:mine")
    stale = import_module("theirs").mine
    write(theirs="def mine(x, f=None): return x * 3")
    assert "has it now" in fitted_anew(stale)


@pytest.mark.parametrize("signature", ["p=0", "**options"])
def test_values_that_look_alike_in_json_get_different_keys(write, signature):
    write(theirs=f"def mine(x, {signature}): return x")
    values = [math.inf, -math.inf, math.nan, None, "inf", "nan", [math.inf], [None], {"a": math.nan}]
    values += [
        {"a": None},
        1,
        1.0,
        True,
        "1",
        [1],
        (1,),
        {1},
        {1: 1},
        {"1": 1},
        b"1",
        np.ones(1),
        np.zeros(1),
    ]
    keys = [key("theirs:mine", p=value) for value in values]
    assert len(set(keys)) == len(values)
    assert keys == [key("theirs:mine", p=value) for value in values]
    assert recipe("theirs:mine", p=-math.inf).shown_params() == {"p": "-inf"}
