"""Banks and spaces made in this process, without a flow."""

from nearfar.dr_tasks.executor import Threads
from nearfar.flows.stages.space import make_bank, make_space
from nearfar.flows.study.model import Source
from nearfar.storage.core.store import Store


def store_in(folder):
    return Store.open(folder / "store", create=True)


def bank_of(store, source, like=None, **options):
    """`source` is a path or a name, or the data itself."""
    data = None if isinstance(source, str) or hasattr(source, "exists") else source
    asked = Source(path=source if data is None else "array", **options)
    return make_bank(asked, asked, store, Threads(1), data=data, like=like)[0]


def space_of(store, source, **options):
    bank = bank_of(store, source, **options)
    return make_space(bank, Source(path="", **options), store, Threads(1))[0]


def pictures(bank):
    return dict(zip(bank.ids.tolist(), bank.rows[:].reshape(-1, *bank.image_shape), strict=True))
