"""The panel's choices, kept in the module's parameter node so that they are saved with the scene."""

import json
from dataclasses import fields
from typing import Any

from ..core.parameters import Parameters
from ..core.structures import ALL_EXTRAS
from . import references
from .volumes import Node

_DEFAULTS = {"library": "", "with_builtin": True, "probabilities": False, "skin": False}


class Settings:
    """Gives the chosen ``scan``, and as ``settings[name]`` the ``_DEFAULTS`` and the fields of Parameters.

    Only what differs from the default is stored, so a later release's better defaults reach old scenes.
    """

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def scan(self) -> Node | None:
        return self.node.GetNodeReference("Scan")

    @scan.setter
    def scan(self, volume: Node | None) -> None:
        self.node.SetNodeReferenceID("Scan", volume.GetID() if volume else None)

    def __getitem__(self, name: str) -> Any:
        value = self._stored().get(name, _default(name))
        return tuple(value) if isinstance(value, list) else value

    def set(self, name: str, value: Any) -> None:
        stored = self._stored() | {name: value, "version": references.FORMAT_VERSION}
        if value == _default(name):
            del stored[name]
        self.node.SetParameter("Settings", json.dumps(stored, sort_keys=True))

    def parameters(self) -> Parameters:
        """The panel always asks for the teeth, the canals and the air."""
        values = {field.name: self[field.name] for field in fields(Parameters)}
        return Parameters.from_dict(values | {"structures": (*ALL_EXTRAS, "skin") if self["skin"] else None})

    def restore_parameters(self) -> None:
        for field in fields(Parameters):
            self.set(field.name, field.default)

    def _stored(self) -> dict[str, Any]:
        stored = json.loads(self.node.GetParameter("Settings") or "{}")
        references.check_version(stored.get("version", references.FORMAT_VERSION))
        if "skin" in stored.pop("structures", ()):  # Release 0.2.0 listed the skin with the other maps.
            stored["skin"] = True
        return stored


def _default(name: str) -> Any:
    return _DEFAULTS[name] if name in _DEFAULTS else getattr(Parameters, name)
