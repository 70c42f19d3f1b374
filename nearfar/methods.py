"""The names with which to write a method as a full record. docs/own-methods.md has an example."""

from nearfar.dr_tasks.methods.method import Fit, Fitted, Form, Method, Params, Problem, Shape

__all__ = ["Fit", "Fitted", "Form", "Method", "Params", "Problem", "Shape"]
