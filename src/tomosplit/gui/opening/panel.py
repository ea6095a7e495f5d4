"""Show the data at once, ask what they are and what is missing, and redraw them with every answer."""

from typing import Any

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QInputDialog, QMessageBox, QSizePolicy, QWidget

from ... import io
from ...data import Scan
from ...description import Description, overridden
from ...errors import InputError
from ...execution.progress import Progress
from ...io.scans.proposal import Kind
from ..parts.jobs import Lane
from ..parts.plots import Pictures
from ..parts.widgets import MainButton, button, choice, label, refill, row, say, scrolling, stack
from .choices import OneOf
from .pictures import quick_slice, recorded_pictures
from .questions import Questions
from .reading import Reading, first_reading, read

KINDS = {
    "spectral": ("Spectral\nprojections", "Frames or sinograms in one or more energy channels"),
    "grating": ("Grating\nprojections", "Phase steps, or retrieved attenuation, differential phase and dark field"),
    "slices": ("Reconstructed\nslices", "A volume or a slice that another program reconstructed"),
}
UNANSWERED = {"beam": "say how the beam runs", "cumulative": "say how the photons are counted"}
PICTURE_HEIGHT = 160
# A picture that is this many times as long as it is wide is stretched, so that it can be seen.
THIN = 8
NO_SCANNER = "No saved scanner"
# What was said of one array means nothing for another, or for another kind of data.
LAYOUT = ("axes", "quantity", "contrasts", "channel_order", "channel_names")


class OpeningPanel(QWidget):
    """It works on a draft, so nothing that is typed here touches the open scan until `accepted` carries a reading."""

    accepted = Signal(object)
    abandoned = Signal()
    told = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.reading: Reading | None = None
        self.said: dict[str, Any] = {}
        self.kind: Kind = "spectral"
        self.channel, self.error = 0, ""
        self.lane, self.drawing, self.filing = Lane(self), Lane(self), Lane(self)
        self.kinds, self.questions, self.problem = OneOf(KINDS), Questions(), label()
        self.problem.setObjectName("error")
        self.pictures = Pictures("The data as they are now read. The slice has no corrections yet")
        self.pictures.setFixedHeight(PICTURE_HEIGHT)
        self.pictures.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.scanner = choice((), "Take the answers that were saved for a scanner")
        self.save = button("Save scanner…", "Keep these answers under a name, for other scans", self._save_scanner)
        self.keep = button("Keep with data", "Write these answers beside the data, which then open at once", self._keep)
        self.open = MainButton("Open as shown", "Use the data as they are read here", self._accept)
        self.back = button("Back", "Leave the open scan as it was", self._abandon)
        body = scrolling(self.questions, row(self.scanner, self.save, self.keep), spare := QWidget(), grow=spare)
        self.ending = row(self.open, self.back)
        self.ending.layout().setStretch(0, 1)
        stack(self, self.kinds, self.pictures, body, self.problem, self.ending, grow=body)

        # napari's own least width would push the questions out of the dock.
        self.setStyleSheet("QComboBox {min-width: 20px}")
        for box in self.findChildren(QComboBox):
            box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

        self.kinds.chosen.connect(self._change_kind)
        self.questions.answered.connect(self._answer)
        self.questions.channels.picked.connect(self._draw)
        self.scanner.activated.connect(self._take_scanner)
        self.lane.failed.connect(self._refuse)
        self.lane.busy_changed.connect(self._update)
        for lane in (self.drawing, self.filing):
            lane.failed.connect(lambda text: say(self.problem, self.error or text))

    def begin(self, reading: Reading, is_open: bool) -> None:
        """`is_open` says that these data are in use already, and can be gone back to."""
        self.end()
        self.back.setVisible(is_open)
        self.keep.setEnabled(bool(reading.source.files))
        refill(self.scanner, [NO_SCANNER, *io.scanner_names()])
        self.scanner.setCurrentIndex(0)
        self.questions.show_values(dict.fromkeys(Description.model_fields))
        self._show(reading)

    def end(self) -> None:
        for lane in (self.lane, self.drawing):
            lane.cancel()
        self.reading, self.said, self.channel = None, {}, 0
        self.questions.asked.clear()
        self.pictures.show_images({})

    def _answer(self, answers: dict[str, Any]) -> None:
        if "dataset" in answers:
            answers = dict.fromkeys(LAYOUT) | answers
        given = {name: value for name, value in answers.items() if value is not None}
        self._say(overridden({name: value for name, value in self.said.items() if name not in answers}, given))
        self._read()

    def _say(self, said: dict[str, Any]) -> None:
        """Only what has changed is shown anew, since the user may be typing in another field."""
        changed = {name: said.get(name) for name in {*said, *self.said} if said.get(name) != self.said.get(name)}
        self.said = said
        self.questions.show_values(changed)

    def _change_kind(self, kind: Kind) -> None:
        if kind != self.kind:
            self.kind = kind
            self.questions.asked.clear()
            self._answer(dict.fromkeys((*LAYOUT, "cumulative")))

    def _read(self) -> None:
        if self.reading:
            source, kind, said = self.reading.source, self.kind, self.said
            self.lane.submit(lambda _: read(source, kind, Description().changed(**said)), self._show)

    def _show(self, reading: Reading) -> None:
        had_pictures = self.reading is not None
        self.reading, self.kind = reading, reading.kind
        self.kinds.set(reading.kind)
        self._say(reading.description.given())
        self.questions.show_reading(reading)
        self._refuse(reading.problem)
        if reading.data is not None or not had_pictures:
            self._draw(self.channel)

    def _refuse(self, error: str) -> None:
        self.error = error
        say(self.problem, error)
        self._update()

    def _update(self) -> None:
        reading = self.reading
        unanswered = reading.unanswered if reading else ()
        reason = UNANSWERED[unanswered[0]] if unanswered else ""
        if unanswered[:1] == ("beam",) and self.said.get("beam") == "divergent":
            reason = "give the distances"
        reason = "reading" if self.lane.busy else "correct the entry" if self.error else reason
        self.open.block(reason)
        self.save.setEnabled(not reason)
        self.keep.setEnabled(not reason and bool(reading and reading.source.files))

    def _draw(self, channel: int) -> None:
        if (reading := self.reading) is None:
            return
        self.channel, scan = channel, reading.data if isinstance(reading.data, Scan) else None

        def show(pictures: dict[str, np.ndarray]) -> None:
            stout = {name: max(image.shape) < THIN * min(image.shape) for name, image in pictures.items()}
            self.pictures.show_images(pictures, [stout[name] and name != "Sinogram" for name in pictures], shared=0)

        def recorded(pictures: dict[str, np.ndarray]) -> None:
            show(pictures)
            if scan:
                self.drawing.submit(lambda progress: pictures | {"Slice": quick_slice(scan, channel, progress)}, show)

        self.drawing.submit(lambda _: recorded_pictures(reading, channel), recorded)

    def _accept(self) -> None:
        if (reading := self.reading) and reading.is_usable and not (self.error or self.lane.busy):
            self.end()
            self.accepted.emit(reading)

    def _abandon(self) -> None:
        self.end()
        self.abandoned.emit()

    def _take_scanner(self, index: int) -> None:
        if self.reading is None:
            return
        source, name = self.reading.source, self.scanner.currentText()

        def work(progress: Progress) -> Reading:
            return first_reading(source, source.stored().overridden(io.load_scanner(name)) if index else None)

        self.questions.asked.clear()
        self.lane.submit(work, self._show)

    def _save_scanner(self) -> None:
        name, is_given = QInputDialog.getText(self, "Save scanner", "The scanner's name")
        if not (is_given and self.reading):
            return
        is_taken = name.strip().casefold() in map(str.casefold, io.scanner_names())
        question = "A scanner has that name. Replace its settings?"
        if is_taken and QMessageBox.question(self, "Save scanner", question) != QMessageBox.StandardButton.Yes:
            return
        try:
            io.save_scanner(name, self.reading.description, is_taken)
        except InputError as error:
            say(self.problem, str(error))
            return
        refill(self.scanner, [NO_SCANNER, *io.scanner_names()])
        self.scanner.setCurrentText(name.strip())

    def _keep(self) -> None:
        if reading := self.reading:
            self.filing.submit(
                lambda _: io.keep_description(reading.source.files, reading.description),
                lambda path: self.told.emit(f"Wrote {path}"),
            )
