"""The host must answer as real PythonQt did on the widgets of pythonqt-probe.ui."""

import functools
import pathlib
import sys

import numpy as np
import pytest

HERE = pathlib.Path(__file__).parent


def test_the_host_agrees_with_recorded_pythonqt(monkeypatch):
    application = pytest.importorskip("slicer_host.application", exc_type=ImportError)
    application.qt_application()
    import slicer.util

    swallowed = []
    got = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: swallowed.append(kind))
    monkeypatch.setattr(application.pythonqt, "unknown_signals", [])

    def load():
        form = slicer.util.loadUI(str(HERE / "pythonqt-probe.ui"))
        return vars(slicer.util.childWidgetVariables(form))

    class Recorder:
        def m0(self):
            got.append("m0")

        def m1(self, x):
            got.append(x)

        def d(self, x="default"):
            got.append(x)

    def recorded(widget, connect, act):
        got.clear()
        connected = connect()
        act()
        if connected:
            application.pythonqt.unwrap(widget).disconnect()
        return connected, list(got)

    def set_and_get(widget, name, value):
        setattr(widget, name, value)
        return getattr(widget, name)

    names = load()
    button = names["b"]
    names |= {
        "np": np,
        "pathlib": pathlib,
        "functools": functools,
        "got": got,
        "o": Recorder(),
        "S": set_and_get,
    }
    names["boom"] = lambda: 1 / 0
    names["sig"] = lambda widget, signal, slot, act: recorded(
        widget, lambda: widget.connect(signal, slot), act
    )
    names["new"] = lambda slot: recorded(button, lambda: button.clicked.connect(slot), button.click)[1]

    lines = (HERE / "pythonqt-behaviour.txt").read_text().splitlines()
    assert len(lines) == 53
    for line in lines:
        expression, expected = (part.strip() for part in line.split(" -> ", 1))
        try:
            answer = repr(eval(expression, names))
        except (AttributeError, TypeError, ValueError) as error:
            answer = f"{type(error).__name__}: {error}"[: len(expected)]  # the recording cut long messages
        assert answer == expected, expression
    assert swallowed == [TypeError, TypeError, ZeroDivisionError]
    assert application.pythonqt.unknown_signals == ["clickd()", "clicked"]
