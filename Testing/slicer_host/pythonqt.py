"""Makes PyQt objects behave as PythonQt's do. test_extension_host.py holds it to recorded answers."""

import inspect
import numbers
import sys
import types

from PyQt5 import QtCore, QtGui, QtWidgets

_VTK_POINTERS = ("vtkMRMLNode*", "vtkMRMLScene*")


def wrap(value):
    if isinstance(value, QtCore.QObject):
        return Proxy(value)
    if isinstance(value, list):
        return tuple(wrap(part) for part in value)
    return value


def unwrap(value):
    return object.__getattribute__(value, "_target") if isinstance(value, Proxy) else value


class Proxy:
    """A name that Qt knows as a property is a value, even where C++ has a method of that name."""

    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __eq__(self, other):
        return self._target is unwrap(other)

    def __hash__(self):
        return id(self._target)

    def __getattr__(self, name):
        if (described := _property(self._target, name)) is not None:
            return wrap(described.read(self._target))
        if name.startswith("_") or not hasattr(self._target, name):
            raise AttributeError(f"{self.className()} has no attribute named '{name}'")
        member = getattr(self._target, name)
        if isinstance(member, QtCore.pyqtBoundSignal):
            return types.SimpleNamespace(connect=lambda slot: _connect(member, None, slot))
        if not callable(member):
            if not hasattr(type(self._target), name):  # uic hangs children on their parent; Qt does not
                raise AttributeError(f"{self.className()} has no attribute named '{name}'")
            return member
        return lambda *args, **kwargs: _call(self._target, name, args, kwargs)

    def __setattr__(self, name, value):
        described = _property(self._target, name)
        owner = self.className()
        if described is None and hasattr(self._target, name):
            raise AttributeError(f"Slot '{name}' can not be overwritten on {owner} object")
        if described is None:
            raise AttributeError(
                f"'{name}' does not exist on {owner} "
                "and creating new attributes on C++ objects is not allowed"
            )
        if not described.isWritable():
            raise AttributeError(f"Property '{name}' of {owner} object is not writable")
        try:
            value = _convert(value, described.typeName())
        except TypeError:
            kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
            raise AttributeError(
                f"Property '{name}' of type '{described.typeName()}' "
                f"does not accept an object of type {kind} ({value})"
            ) from None
        assert described.write(self._target, value), f"Qt refused {value!r} for {name}"

    def className(self):
        return self._target.metaObject().className()

    def connect(self, signature, slot):
        declared = signature
        for pointer in _VTK_POINTERS:
            declared = declared.replace(pointer, "PyQt_PyObject")
        if (
            self._target.metaObject().indexOfSignal(
                QtCore.QMetaObject.normalizedSignature(declared).data().decode()
            )
            < 0
        ):
            unknown_signals.append(signature)
            return False
        name, _, rest = declared.partition("(")
        kinds = tuple(kind.strip() for kind in rest.rstrip(")").split(",") if kind)
        signal = getattr(self._target, name)
        return _connect(signal[kinds] if kinds else signal, len(kinds), slot)


unknown_signals = []
"""PythonQt only prints a line when a signal is misspelt, and the button then does nothing."""


def _property(target, name):
    meta = target.metaObject()
    index = meta.indexOfProperty("objectName" if name == "name" else name)
    return meta.property(index) if index >= 0 else None


def _convert(value, kind):
    if kind == "QString":
        return str(value)
    if kind == "bool":
        return bool(value)
    if kind in ("int", "double"):
        if not isinstance(value, numbers.Integral | float):
            raise TypeError(kind)
        return int(value) if kind == "int" else float(value)
    return unwrap(value)


def _call(target, name, args, kwargs):
    meta = target.metaObject()
    methods = (meta.method(index) for index in range(meta.methodCount()))
    slots = [
        m for m in methods if m.name() == name.encode() and m.parameterCount() == len(args) + len(kwargs)
    ]
    if kwargs:
        pairs = zip(slots[0].parameterTypes(), slots[0].parameterNames(), strict=True) if slots else ()
        listed = ", ".join(f"{bytes(kind).decode()} {bytes(word).decode()}" for kind, word in pairs)
        raise ValueError(
            f"Called {name}({listed}) -> void with keyword arguments, but called slot takes none"
        )
    if len(slots) == 1:
        kinds = [bytes(kind).decode() for kind in slots[0].parameterTypes()]
        args = [_convert(value, kind) for value, kind in zip(args, kinds, strict=True)]
    return wrap(getattr(target, name)(*map(unwrap, args)))


def _connect(signal, count, slot):
    """A function gets as many arguments as it has parameters; any other callable gets them all."""
    function = getattr(slot, "__func__", slot)
    takes = None
    if inspect.isfunction(function) and not function.__code__.co_flags & inspect.CO_VARARGS:
        takes = function.__code__.co_argcount - (function is not slot)

    def deliver(*args):
        try:
            slot(*map(wrap, args[:count][:takes]))
        except Exception:
            sys.excepthook(*sys.exc_info())  # PythonQt prints it and goes on

    signal.connect(deliver)
    return True


class _Class:
    """A QObject class of the ``qt`` module: its instances and its static methods' results are proxies."""

    def __init__(self, real):
        self._real = real

    def __call__(self, *args):
        return Proxy(self._real(*map(unwrap, args)))

    def __getattr__(self, name):
        member = getattr(self._real, name)
        return (lambda *args: wrap(member(*map(unwrap, args)))) if inspect.isroutine(member) else member


def qt_module(**replaced):
    def find(name):
        for home in (QtWidgets, QtGui, QtCore):
            if name.startswith("Q") and isinstance(real := getattr(home, name, None), type):
                return _Class(real) if issubclass(real, QtCore.QObject) else real
        raise AttributeError(f"module 'qt' has no attribute {name!r}")

    module = types.ModuleType("qt")
    vars(module).update(replaced, __getattr__=find)
    return module
