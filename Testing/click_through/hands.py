"""A user's hands and eyes inside the Slicer application: mouse events on real widgets, and screenshots."""

import time

import numpy as np
import qt
import slicer

LAPTOP_WINDOW = 1366, 700
"""A screen of 1366 x 768 pixels, less the window's title bar and the task bar."""


def wait(seconds=0.2):
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec_()


def wait_until(condition, seconds=1800):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "The application never got there."
        wait(0.1)


class Dialogs:
    """Gives queued ``answers`` to the modal dialogs as they appear. Any other dialog is ``unexpected``."""

    def __init__(self):
        qt.QCoreApplication.setAttribute(qt.Qt.AA_DontUseNativeDialogs)
        self.answers = []
        self.unexpected = []
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._answer)
        self._timer.start(200)

    def _answer(self):
        dialog = qt.QApplication.activeModalWidget()
        if dialog is None or not (dialog.inherits("QMessageBox") or dialog.inherits("QFileDialog")):
            return
        if not self.answers:
            self.unexpected.append(dialog.text if dialog.inherits("QMessageBox") else dialog.windowTitle)
            dialog.done(0)
        elif dialog.inherits("QMessageBox"):
            dialog.button(qt.QMessageBox.Yes if self.answers.pop(0) else qt.QMessageBox.No).click()
        else:
            slicer.util.findChild(dialog, "fileNameEdit").text = str(self.answers.pop(0))
            dialog.accept()


class Hands:
    """Counts its ``clicks``. It can reach only what is in sight, so it never scrolls the module's panel."""

    def __init__(self):
        self.dialogs = Dialogs()
        self.clicks = 0

    def click(self, widget, *answers, at=None):
        at = widget.rect.center() if at is None else at
        assert widget.enabled and is_in_sight(widget, at), f"{widget.objectName} cannot be clicked."
        self.dialogs.answers += answers
        self.clicks += 1
        _mouse(widget, qt.QEvent.MouseButtonPress, at.x(), at.y())
        _mouse(widget, qt.QEvent.MouseButtonRelease, at.x(), at.y())
        wait()
        assert not self.dialogs.answers, f"{widget.objectName} did not bring up its dialog."

    def tick(self, box, on=True):
        if box.checked != on:
            self.click(box, at=qt.QPoint(8, box.height // 2))

    def open_tab(self, tabs, page):
        bar = tabs.tabBar()
        self.click(bar, at=bar.tabRect(tabs.indexOf(page)).center())
        assert page.visible, f"{page.objectName} did not open."

    def click_row(self, view, row):
        index = view.model().index(row, 0)
        view.scrollTo(index)
        self.click(view.viewport(), at=view.visualRect(index).center())

    def pick(self, box, row):
        """Open a combo box with the mouse, and choose one of its rows with the keyboard."""
        self.click(box)
        box.view().setCurrentIndex(box.model().index(row, 0, box.rootModelIndex()))
        qt.QApplication.sendEvent(
            box.view(), qt.QKeyEvent(qt.QEvent.KeyPress, qt.Qt.Key_Return, qt.Qt.NoModifier)
        )
        wait()
        assert box.currentIndex == row

    def slide(self, slider, share):
        """Drag a slider's handle to that share of its length."""
        start = slider.value / slider.maximum
        self.drag(slider, *((8 + (slider.width - 16) * at, slider.height // 2) for at in (start, share)))

    def drag(self, widget, start, end):
        self._approach(widget, start)
        _mouse(widget, qt.QEvent.MouseButtonPress, *start)
        for point in np.linspace(start, end, 5)[1:]:
            _mouse(widget, qt.QEvent.MouseMove, *point, held=True)
            wait(0.05)
        _mouse(widget, qt.QEvent.MouseButtonRelease, *end)
        wait()

    def click_in_slice(self, name, ras):
        widget, pixel = slice_pixel(name, ras)
        self._approach(widget, pixel)
        self.click(widget, at=qt.QPoint(*map(round, pixel)))
        wait(0.5)  # A second click that comes sooner would be a double click.

    def drag_in_slice(self, name, start_ras, end_ras):
        widget, start = slice_pixel(name, start_ras)
        self.drag(widget, start, slice_pixel(name, end_ras)[1])

    def drag_in_3d(self, ras, by_pixels):
        view = slicer.app.layoutManager().threeDWidget(0).threeDView()
        start = pixel_in_3d(ras)
        self.drag(view.VTKWidget(), start, np.add(start, by_pixels))

    @staticmethod
    def _approach(widget, pixel):
        slicer.util.forceRenderAllViews()
        for step in (-2, 0):
            _mouse(widget, qt.QEvent.MouseMove, pixel[0] + step, pixel[1])
            wait(0.05)


def _mouse(widget, kind, x, y, held=False):
    local = qt.QPoint(round(x), round(y))
    button = qt.Qt.NoButton if kind == qt.QEvent.MouseMove else qt.Qt.LeftButton
    buttons = qt.Qt.LeftButton if held or kind == qt.QEvent.MouseButtonPress else qt.Qt.NoButton
    event = qt.QMouseEvent(
        kind, qt.QPointF(local), qt.QPointF(widget.mapToGlobal(local)), button, buttons, qt.Qt.NoModifier
    )
    qt.QApplication.sendEvent(widget, event)


def is_in_sight(widget, at=None):
    """Whether a point of the widget, or else all of it, is on the screen without scrolling."""
    region = widget.visibleRegion()
    return region.contains(at) if at is not None else region.boundingRect() == widget.rect


def slice_pixel(name, ras):
    """Return the widget that takes a slice view's mouse events, and its pixel that shows a point."""
    holder = slicer.app.layoutManager().sliceWidget(name)
    view = holder.sliceView()
    to_pixel = np.linalg.inv(slicer.util.arrayFromVTKMatrix(holder.mrmlSliceNode().GetXYToRAS()))
    x, y = (to_pixel @ [*ras, 1])[:2] / view.devicePixelRatioF()
    assert 0 <= x < view.width and 0 <= y < view.height, f"The point lies outside the {name} view."
    return view.VTKWidget(), (x, view.height - 1 - y)


def pixel_in_3d(ras):
    view = slicer.app.layoutManager().threeDWidget(0).threeDView()
    renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
    renderer.SetWorldPoint(*ras, 1)
    renderer.WorldToDisplay()
    x, y = np.array(renderer.GetDisplayPoint()[:2]) / view.devicePixelRatioF()
    return x, view.height - 1 - y


def screenshot(path):
    slicer.util.forceRenderAllViews()
    wait(0.3)
    assert slicer.util.mainWindow().grab().save(str(path))
