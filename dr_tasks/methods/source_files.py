"""The user's own source files behind some modules, found by reading their import statements."""

import ast
import hashlib
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.machinery import ModuleSpec
from importlib.metadata import distribution, packages_distributions
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType

IMPORTERS = ("import_module", "__import__")


@dataclass(frozen=True)
class SourceFile:
    path: str
    data: bytes
    is_package: bool

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def defines(self, code: CodeType) -> bool:
        """Whether this text compiles to that code. It does not if it was edited after its import."""
        waiting = [compile(self.data, self.path, "exec", dont_inherit=True)] if self.is_python else []
        while waiting:
            if (own := waiting.pop()) == code:
                return True
            waiting += [inner for inner in own.co_consts if isinstance(inner, CodeType)]
        return False

    @property
    def is_python(self) -> bool:
        return not self.path.endswith((".so", ".pyd", ".pyc"))


@dataclass
class Sources:
    """Grows with each module that is added."""

    files: dict[str, SourceFile] = field(default_factory=dict)  # each after those that it imports
    packages: dict[str, str] = field(default_factory=dict)  # the versions of installed ones
    late: set[str] = field(default_factory=set)  # modules that are imported inside a function
    unknown: list[str] = field(default_factory=list)  # reasons why these may not be all
    _visited: dict[str, bool] = field(default_factory=dict)

    def add(self, name: str) -> bool:
        """A module, the packages that hold it, and all that it imports. False if there is no such module."""
        if name in self._visited:
            return self._visited[name]
        parent = name.rpartition(".")[0]
        self._visited[name] = True
        top = name.partition(".")[0]
        if top == "nearfar":
            self.packages[top] = sys.modules[top].__version__
        elif parent and (not self.add(parent) or top in self.packages):
            self._visited[name] = top in self.packages
        elif (spec := _spec(name)) is None:
            self._visited[name] = False
        elif spec.has_location and spec.origin:
            self._add_file(name, Path(spec.origin), spec.submodule_search_locations is not None)
        return self._visited[name]

    def _add_file(self, name: str, path: Path, is_package: bool) -> None:
        if {"site-packages", "dist-packages"} & set(path.parts):
            self.packages[name] = _installed(name.partition(".")[0]) or _digest_of(path)
        elif path.is_relative_to(sysconfig.get_path("stdlib")):
            self.packages[name] = ""
        else:
            try:
                file = SourceFile(str(path), path.read_bytes(), is_package)
                tree = ast.parse(file.data if file.is_python else "")
            except (OSError, SyntaxError, ValueError):
                self.unknown.append(f"{path.name} cannot be read as Python")
                return
            self._add_imports(tree, name if is_package else _package_of(name), path.name)
            self.files[name] = file

    def _add_imports(
        self, node: ast.AST, package: str, file: str, late: bool = False, optional: bool = False
    ) -> None:
        for name, members in _imported(node, package):
            if name is None:
                self.unknown.append(f"{file} imports a module whose name it computes")
            elif not self.add(name) and not optional:
                self.unknown.append(f"{file} imports {name}, which is not on the import path")
            else:
                inner = [f"{name}.{member}" for member in members if self.add(f"{name}.{member}")]
                self.late.update([name, *inner] if late else ())
        late = late or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        optional = optional or isinstance(node, ast.Try | ast.If)
        for child in ast.iter_child_nodes(node):
            self._add_imports(child, package, file, late, optional)


def _imported(node: ast.AST, package: str) -> Iterator[tuple[str | None, list[str]]]:
    """Each module that a statement or call imports, with the names taken from it. None: a computed name."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, []) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        name = "." * node.level + (node.module or "")
        yield _absolute(name, package), [alias.name for alias in node.names]
    elif isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) in IMPORTERS:
        given = getattr(node.args[0], "value", None) if node.args else None
        yield _absolute(given, package) if isinstance(given, str) else None, []


def _absolute(name: str, package: str) -> str | None:
    try:
        return resolve_name(name, package)
    except ImportError:
        return None


def _package_of(name: str) -> str:
    """`python -m package.module` runs a module of a package under the name __main__."""
    return getattr(sys.modules.get(name), "__package__", None) or name.rpartition(".")[0]


def _spec(name: str) -> ModuleSpec | None:
    """Where a module is, without running it or the packages that hold it."""
    if module := sys.modules.get(name):
        file = getattr(module, "__file__", None)
        spec = ModuleSpec(name, None, origin=file)
        spec.has_location = bool(file)
        spec.submodule_search_locations = getattr(module, "__path__", None)
        return spec
    parent = name.rpartition(".")[0]
    if not parent:
        return find_spec(name)
    holder = _spec(parent)
    finders = map(pkgutil.get_importer, (holder and holder.submodule_search_locations) or ())
    return next(filter(None, (finder.find_spec(name) for finder in finders if finder)), None)


def _digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


@cache
def _installed(top: str) -> str:
    """The versions of the distributions that hold a top-level module."""
    found = []
    for name in sorted(set(_distributions().get(top, []))):
        installed = distribution(name)
        found.append(installed.version)
        if installed.read_text("direct_url.json"):  # from a folder or from git: edits keep the version
            sums = [file.hash.value for file in installed.files or () if file.hash and file.parts[0] == top]
            found.append(hashlib.sha256(str(sorted(sums)).encode()).hexdigest())
    return " ".join(found)


_distributions = cache(packages_distributions)
