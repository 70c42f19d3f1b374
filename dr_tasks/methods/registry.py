"""Every method by name. A module is imported when its method is first asked for."""

from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from nearfar.dr_tasks.methods import ENTRY_POINTS
from nearfar.dr_tasks.methods.method import Method
from nearfar.dr_tasks.methods.own import own_method
from nearfar.dr_tasks.methods.parameters import shown
from nearfar.dr_tasks.methods.user_code import load
from nearfar.errors import unknown

# The file in reducers/, and the record in it.
BUILT_IN = {
    "pca": "spectral.pca:PCA",
    "cmds": "spectral.cmds:CMDS",
    "mds": "stress.mds:MDS",
    "sstress": "stress.sstress:SSTRESS",
    "nmds": "stress.nmds:NMDS",
    "sammon": "stress.sammon:SAMMON",
    "cca": "stress.cca:CCA",
    "som": "models.som:SOM",
    "principal-curve": "models.principal_curve:PRINCIPAL_CURVE",
    "autoencoder": "models.autoencoder:AUTOENCODER",
    "deep-autoencoder": "models.deep_autoencoder:DEEP_AUTOENCODER",
    "kpca": "spectral.kpca:KPCA",
    "isomap": "spectral.isomap:ISOMAP",
    "lle": "spectral.lle:LLE",
    "eigenmaps": "spectral.eigenmaps:EIGENMAPS",
    "mvu": "spectral.mvu:MVU",
    "sne": "sne.sne:SNE",
    "tsne": "tsne.tsne:TSNE",
    "nerv": "sne.nerv:NERV",
    "jse": "sne.jse:JSE",
    "ms-sne": "sne.multiscale:MS_SNE",
    "ms-jse": "sne.multiscale:MS_JSE",
    "rankfit": "rankfit.rankfit:RANKFIT",
    "umap": "umap.umap:UMAP",
    "densmap": "packaged.densmap:DENSMAP",
    "pacmap": "packaged.pacmap:PACMAP",
    "localmap": "packaged.pacmap:LOCALMAP",
    "trimap": "packaged.trimap:TRIMAP",
    "phate": "packaged.phate:PHATE",
    "random": "random:RANDOM",
}


def method_names() -> list[str]:
    return [*BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names - BUILT_IN.keys())]


def is_own(method: Any) -> bool:
    """Whether it is a function or a record, as opposed to a name or a choice with parameters."""
    return callable(method) or isinstance(method, Method)


def find_method(name: str | Callable[..., Any] | Method) -> Method:
    """A built-in method, one that a package adds, or a user's own: itself, or `module:name`."""
    if isinstance(name, str) and name.lower() in BUILT_IN:
        module, record = BUILT_IN[name.lower()].split(":")
        return getattr(import_module(f"nearfar.dr_tasks.reducers.{module}"), record)
    if is_own(name):
        return own_method(name)
    if ":" in str(name):
        return own_method(load(str(name)), path=str(name))
    for entry in entry_points(group=ENTRY_POINTS):
        if entry.name.lower() == str(name).lower():
            path = f"{entry.module}:{entry.attr}"
            return own_method(load(path), entry.name, path)
    raise unknown("method", str(name), method_names())


def describe(method: Method) -> dict[str, Any]:
    """A method's record as JSON."""
    forms = [{"name": form.name, "up_to": form.up_to} for form in method.forms]
    if method.forms[-1].up_to:
        forms.append({"name": "landmarks", "up_to": None})
    first, fields = method.forms[0], method.params.model_fields
    needs = list[str](first.needs)
    required = any(field.is_required() for field in fields.values())
    if first.neighbours and (required or first.neighbours(method.params.model_construct())):
        needs.append("graph")
    return {
        "name": method.name,
        "summary": method.summary,
        "params": {
            name: {
                "default": None
                if field.is_required()
                else shown(field.get_default(call_default_factory=True)),
                "description": field.description,
            }
            for name, field in fields.items()
        },
        "forms": forms,
        "needs": needs,
        "max_dims": method.max_dims,
        "requires": list(method.requires),
    }
