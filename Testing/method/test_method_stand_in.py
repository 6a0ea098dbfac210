"""The stand-in for the numerical core must take exactly the arguments that the core takes."""

from inspect import signature

import pytest
from stand_in_core import core

from CBCTJawSegLib import segment
from CBCTJawSegLib.atlases.preparing import preparation_id, prepare_atlas


def arguments(function):
    return [(one.name, one.kind, one.default) for one in signature(function).parameters.values()]


@pytest.mark.parametrize("real", [segment, prepare_atlas, preparation_id])
def test_the_stand_in_has_the_real_signature(real):
    assert arguments(getattr(core, real.__name__)) == arguments(real)
