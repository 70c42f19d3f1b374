"""Every method by name. A module is imported when its method is first asked for."""

from importlib import import_module
from importlib.metadata import entry_points

from nearfar.dr_tasks.method import Method
from nearfar.errors import unknown

ENTRY_POINTS = "nearfar.methods"

# The file in reducers/, and the record in it.
BUILT_IN = {
    "pca": "pca:PCA",
    "cmds": "cmds:CMDS",
    "mds": "mds:MDS",
    "sstress": "sstress:SSTRESS",
    "nmds": "nmds:NMDS",
    "sammon": "sammon:SAMMON",
    "cca": "cca:CCA",
    "som": "som:SOM",
    "principal-curve": "principal_curve:PRINCIPAL_CURVE",
    "autoencoder": "autoencoder:AUTOENCODER",
    "deep-autoencoder": "deep_autoencoder:DEEP_AUTOENCODER",
    "kpca": "kpca:KPCA",
    "isomap": "isomap:ISOMAP",
    "lle": "lle:LLE",
    "eigenmaps": "eigenmaps:EIGENMAPS",
    "mvu": "mvu:MVU",
    "sne": "sne:SNE",
    "tsne": "tsne:TSNE",
    "nerv": "nerv:NERV",
    "jse": "jse:JSE",
    "ms-sne": "multiscale:MS_SNE",
    "ms-jse": "multiscale:MS_JSE",
    "umap": "umap:UMAP",
    "random": "random:RANDOM",
}


def method_names() -> list[str]:
    return [*BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names - BUILT_IN.keys())]


def find_method(name: str) -> Method:
    """A built-in method, one that a package adds, or the user's `module:function`."""
    if name.lower() in BUILT_IN:
        module, record = BUILT_IN[name.lower()].split(":")
        return getattr(import_module(f"nearfar.dr_tasks.reducers.{module}"), record)
    from nearfar.dr_tasks.reducers.own import load_method

    if ":" in name:
        return load_method(name, name)
    for entry in entry_points(group=ENTRY_POINTS, name=name):
        return load_method(name, entry.value)
    raise unknown("method", name, method_names())
