"""Imported once by the process from which a local cluster forks its workers, so that each starts at once."""

from importlib import import_module

from nearfar.flows.runtime.processes import importing

MODULES = ("distributed", "nearfar.flows.runtime.on_worker", "nearfar.flows.stages.registry")

with importing():
    for name in MODULES:
        import_module(name)
