import numpy as np
from helpers import values

from tomosplit import Roi


def test_a_compact_export_reopens_and_each_panel_says_what_needs_the_fbp(user, inspect, result, tmp_path):
    dock, path = user.dock, tmp_path / "small.h5"
    inspect.regions.add([Roi.circle("lens", 17.2, 23.9, 2, 4)])
    inspect.objects.set_elements(("I",))
    inspect.bar.choose("Residual")
    user.tab("Export")
    dock.export.format.setCurrentText("Compact HDF5")
    user.type(dock.export.path, str(path))
    user.click(dock.export.export)
    user.wait(lambda: dock.session.recent()[:1] == [[str(path)]])

    before = inspect.regions.result
    dock.session.open(dock.session.recent()[0], with_scan=False)
    found = user.result_after(before)
    assert found.lacks_fbp
    np.testing.assert_array_equal(values(found), values(result))
    assert inspect.bar.chosen == "Denoised"
    assert inspect.bar.layout.findData("Uncertainty") >= 0 > inspect.bar.layout.findData("FBP")

    user.tab("Inspect")
    inspect.materials.materials.setText("water, I")
    inspect.objects.set_elements(("I",))
    for panel, words in (
        (inspect.elements, inspect.elements.summary),
        (inspect.objects, inspect.objects.note),
        (inspect.edges, inspect.edges.found),
        (inspect.materials, inspect.materials.about),
        (inspect.trust, inspect.trust.verdict),
    ):
        inspect.panels.setCurrentWidget(panel)
        if panel is inspect.materials:
            panel.decompose()
        user.wait(lambda words=words: "need the FBP" in words.text(), 20)
    assert not inspect.elements.find.isEnabled()
    user.idle()
