"""A stored map is reused while its method's version stands, so the same version must give the same map."""

import pytest
from pins import MOST_TOLERANCE, movement, packages_of, pinned_forms, pinned_points, read_pin
from short_fits import if_installed

from nearfar.dr_tasks.methods.registry import BUILT_IN, find_method


@pytest.mark.parametrize(
    ("method", "form"), [if_installed(name, form) for name in BUILT_IN for form in pinned_forms(name)]
)
def test_the_map_is_the_one_pinned_to_the_method_s_version(method, form):
    pin, renewing = read_pin(method), f"python tests/pins.py {method}"
    assert pin["version"] == find_method(method).version and form in pin["forms"], f"Run: {renewing}"
    if pin["packages"] != packages_of(method):
        pytest.skip(f"pinned with {pin['packages']}, whose versions are part of a map's key")
    expected = pin["forms"][form]
    assert expected["tolerance"] <= MOST_TOLERANCE
    moved = movement(pinned_points(method, form), expected["points"])
    assert moved <= expected["tolerance"], f"The map has changed. Raise the version, then run: {renewing}"
