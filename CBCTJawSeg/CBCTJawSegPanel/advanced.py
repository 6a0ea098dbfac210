"""The method's parameters, and segmenting a whole folder."""

from dataclasses import Field, fields
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.scene import operations

from . import application
from .section import Section


class AdvancedSection(Section):
    def setup(self) -> None:
        ui = self.ui
        self._controls = [
            ("with_builtin", ui.builtinCheckBox),
            ("skin", ui.withSkinCheckBox),
            ("probabilities", ui.probabilitiesCheckBox),
        ]
        titles = _titles()
        for field in fields(Parameters):
            if field.name != "structures":  # The panel always asks for all of them.
                control = _control(field)
                control.objectName = f"{field.name}Control"
                control.toolTip = field.name
                setattr(ui, control.objectName, control)
                ui.parametersBox.layout().addRow(titles.get(field.name, field.name), control)
                self._controls.append((field.name, control))
        for name, control in self._controls:
            self.context.on(control, _SIGNALS[control.className()], partial(self._store, name))
        self.context.onClick(
            defaultsButton=lambda: self.context.settings.restore_parameters(),
            batchButton=self._batch,
        )

    def refresh(self, scan: Any) -> None:
        settings = self.context.settings
        for name, control in self._controls:
            value = _CHOICES[name].index(settings[name]) if name in _CHOICES else settings[name]
            shown = _PROPERTIES[control.className()]
            if getattr(control, shown) != value:  # Setting it anyway would overwrite what is being typed.
                setattr(control, shown, value)
        self.ui.batchButton.enabled = not self.progress.busy

    def _store(self, name: str, value: Any) -> None:
        self.context.settings.set(name, _CHOICES[name][value] if name in _CHOICES else value)

    def _batch(self) -> None:
        folder = application.chooseFolder(_("The folder with the scans"))
        output = folder and application.chooseFolder(_("The folder for the results"))
        if folder and output:
            settings = self.context.settings
            options: dict[str, Any] = self.context.atlasOptions() | {"parameters": settings.parameters()}
            self.progress.start(lambda: operations.start_batch(folder, output, **options), self._batchDone)

    def _batchDone(self, counts: dict[str, int]) -> None:
        message = _(
            "{good} good, {doubtful} doubtful and {failed} failed. The table summary.csv in the folder "
            "of results lists each scan."
        )
        if counts["unused_files"]:
            message += " " + _("Landmark or strokes files that are named after no scan: {unused_files}.")
        self.progress.say(message.format(**counts))


_CHOICES = {field.name: field.metadata["choices"] for field in fields(Parameters) if field.type is str}
_SIGNALS = {
    "QCheckBox": "toggled(bool)",
    "QComboBox": "currentIndexChanged(int)",
    "QSpinBox": "valueChanged(int)",
    "QDoubleSpinBox": "valueChanged(double)",
}
_PROPERTIES = {
    "QCheckBox": "checked",
    "QComboBox": "currentIndex",
    "QSpinBox": "value",
    "QDoubleSpinBox": "value",
}


def _control(field: "Field[Any]") -> Any:
    if field.type is bool:
        return qt.QCheckBox()
    if field.name in _CHOICES:
        names = {
            "vote": _("Majority voting"),
            "patch": _("Patch fusion"),
            "sparse": _("Sparse fusion alone"),
            "full": _("The whole method"),
            "auto": _("By the voxel size"),
            "network": _("Learned"),
            "gaussian": _("Local Gaussians"),
            "model": _("Once, with the head model"),
            "paper": _("Each atlas, as in the paper"),
        }
        box = qt.QComboBox()
        box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        box.addItems([names.get(choice, choice) for choice in _CHOICES[field.name]])
        return box
    box = qt.QSpinBox() if field.type is int else qt.QDoubleSpinBox()
    if field.type is float:
        box.decimals = 3
        box.singleStep = 0.01 if 0 < getattr(Parameters, field.name) < 0.3 else 0.1
    box.setRange(*field.metadata["range"])
    box.keyboardTracking = False
    if field.name.endswith("_mm"):
        box.suffix = " mm"
    return box


def _titles() -> dict[str, str]:
    return {
        "method": _("Method:"),
        "appearance": _("Appearance model:"),
        "registration": _("Registration:"),
        "teeth": _("Teeth apart from bone:"),
        "lambda1": _("Sparsity (λ1):"),
        "lambda2": _("Grouping (λ2):"),
        "patch_mm": _("Patch size (w):"),
        "search_mm": _("Search window (w'):"),
        "rho_mm": _("Intensity window (rho):"),
        "beta": _("Smoothness (β):"),
        "generated_atlases": _("Built-in atlases:"),
        "max_atlases": _("Most atlases:"),
        "local_atlases": _("Atlases at each place:"),
        "voxel_mm": _("Finest voxel:"),
        "fusion_voxel_mm": _("Voxel of the fusion:"),
        "use_landmarks": _("Register by landmarks:"),
        "teeth_alignment": _("Align the teeth apart:"),
        "population_atlas": _("Population atlas:"),
    }
