"""Small pieces that every tab is built from."""

from collections.abc import Callable, Iterable

from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import (
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible


def label(text: str = "", wrap: bool = True) -> QLabel:
    """Plain text, whatever a file's or an ROI's name holds. It never widens the dock."""
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setWordWrap(wrap)
    if wrap:
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        widget.setMinimumWidth(1)
    return widget


def say(widget: QLabel, text: str) -> None:
    widget.setText(text)
    widget.setVisible(bool(text))


def button(text: str, tip: str, action: Callable[[], object] | None = None) -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tip)
    if action:
        widget.clicked.connect(lambda: action())
    return widget


def toggle(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    """A button that stays down."""
    widget = button(text, tip, action)
    widget.setCheckable(True)
    return widget


class MainButton(QPushButton):
    """A tab's one main action, which says why while it cannot work."""

    def __init__(self, title: str, tip: str, action: Callable[[], object]):
        super().__init__(title)
        self.title, self.tip = title, tip
        self.setObjectName("main")
        self.setMinimumHeight(26)
        self.clicked.connect(lambda: action())

    def block(self, reason: str) -> None:
        self.setEnabled(not reason)
        self.setText(f"{self.title} ({reason})" if reason else self.title)
        self.setToolTip(reason or self.tip)


def choice(items: Iterable[str], tip: str, changed: Callable[[], object] | None = None) -> QComboBox:
    widget = QComboBox()
    widget.addItems(list(items))
    widget.setToolTip(tip)
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(6)
    if changed:
        widget.currentIndexChanged.connect(lambda: changed())
    return widget


def refill(widget: QComboBox, items: Iterable[str]) -> None:
    """Replace the items without a signal, and keep the choice if it is still there."""
    current = widget.currentText()
    widget.blockSignals(True)
    widget.clear()
    widget.addItems(list(items))
    widget.setCurrentText(current)
    widget.blockSignals(False)


def entry(placeholder: str, tip: str, edited: Callable[[], object] | None = None) -> QLineEdit:
    widget = QLineEdit()
    widget.setPlaceholderText(placeholder)
    widget.setToolTip(tip)
    if edited:
        widget.editingFinished.connect(lambda: edited())
    return widget


def pause(owner: QObject, milliseconds: int, action: Callable[[], object]) -> QTimer:
    """A timer that acts once, so long after it was last started."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(lambda: action())
    return timer


def later(owner: QObject, action: Callable[[], object], milliseconds: int = 0) -> None:
    """Act once the window has had its turn, unless `owner` is gone by then."""
    timer = pause(owner, milliseconds, action)
    timer.timeout.connect(timer.deleteLater)
    timer.start()


def row(*parts: QWidget | str) -> QWidget:
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(
            label(part, wrap=False) if isinstance(part, str) else part, not isinstance(part, str | QPushButton)
        )
    return holder


def stack(holder: QWidget, *parts: QWidget, grow: QWidget | None = None, margin: int = 0) -> QWidget:
    """Lay `parts` out from the top of `holder`. Spare height goes to `grow`, or else below them."""
    layout = QVBoxLayout(holder)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(part, part is grow)
    if grow is None:
        layout.addStretch()
    return holder


def scrolling(*parts: QWidget, grow: QWidget | None = None) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(stack(QWidget(), *parts, grow=grow))
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
    return area


def folded(title: str, *parts: QWidget) -> QCollapsible:
    box = QCollapsible(title)
    box.setDuration(0)
    box.toggleButton().setToolTip(f"Show or hide: {title.lower()}")
    for holder in (box, box.content()):
        holder.layout().setContentsMargins(0, 0, 0, 0)
        holder.layout().setSpacing(2)
    for part in parts:
        box.addWidget(part)
    return box
