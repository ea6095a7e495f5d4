import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tomosplit
from tomosplit import InputError, Recipe
from tomosplit.description import Description
from tomosplit.io.text.lists import in_degrees, in_kev, parse_list


@settings(max_examples=300)
@given(
    st.lists(st.integers(200, 99999).map(lambda n: n / 100), min_size=3, max_size=12),
    st.sampled_from([",", ";", "\t", " ", ", "]),
    st.booleans(),
    st.sampled_from(["\n", "\r\n", "\n\n", " \n"]),
    st.sampled_from(["", "Scan of 3 May\n\n", "# note\n"]),
    st.sampled_from(["row", "column", "table"]),
)
def test_lists_read_the_same_however_they_are_saved(numbers, separator, commas, newline, title, form):
    cells = [f"{n:.2f}".replace(".", "," if commas and "," not in separator else ".") for n in numbers]
    rows = {
        "row": [cells],
        "column": [["Angle"], *([c] for c in cells)],
        "table": [["view", "ANGLE"], *([str(k), c] for k, c in enumerate(cells))],
    }
    text = title + newline.join(separator.join(row) for row in rows[form])
    np.testing.assert_allclose(parse_list(text, "angle", "list").values, numbers)


@settings(max_examples=300)
@given(st.text('0123456789.,; \t\n-e"#abdg°[]', max_size=40))
def test_any_text_is_a_list_or_a_message(text):
    try:
        assert len(parse_list(text, "angle", "list").values)
    except InputError as error:
        assert "ist" in str(error) or "Line" in str(error)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0,5\n1,5\n2,5", "decimal comma"),
        ("1\n2\nn/a\n4", "Line 3"),
        ("bin,energy\n0,NaN\n1,22.5\n2,23.5", "Line 2"),
        ("bin,energy\n0,\n1,\n2,", "only the column"),
        ("5 7\n6 9", "2 columns"),
        ("1 keV\n2 eV", "mixes"),
        ("20000\n30000", "State their unit"),
    ],
)
def test_ambiguous_lists_name_the_cause(text, words):
    with pytest.raises(InputError, match=words):
        in_kev(parse_list(text, "energy", "list"))


def test_units_and_columns_of_text():
    assert parse_list("file,angle\na_1.tif,0.5\na_2.tif,1\nTotal,1.5", "angle", "").values.tolist() == [0.5, 1]
    assert in_kev(parse_list("Energy [eV]\n20000\n30500", "energy", "")).tolist() == [20, 30.5]
    assert in_kev(parse_list("20,5\n21,5", "energy", "")).tolist() == [20.5, 21.5]
    for text in ("theta (rad)\n0\n1.5707963\n3.1415927", "0 1.5707963 3.1415927", "0°, 90°, 180°"):
        np.testing.assert_allclose(in_degrees(parse_list(text, "angle", ""), []), [0, 90, 180], atol=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_roi_tables(tmp_path, encoding):
    path = tmp_path / "rois.csv"
    path.write_text(
        'My ROIs\n\nName;Centre X (px);Y;Slice;Radius;Background\n"Läns; 1";4,5;7;2-3;2;\n;;;;;\nair;1;2;;1;YES\n',
        encoding,
    )
    lens, air = tomosplit.load_rois(path)
    assert (lens.name, lens.extent, lens.points.mean(axis=0).tolist(), lens.background) == (
        "Läns; 1",
        (2, 3),
        [7, 4.5],
        False,
    )
    assert (air.extent, air.background) == (None, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x (mm),y,r\n1,2,3", "in voxels"),
        ("x,y,r\n1,2,", "Line 2"),
        ("x,y,r\n1,5,2,3", "more cells"),
        ("1,2,3", "header"),
        ('{"version": 9}', "Upgrade"),
    ],
)
def test_bad_roi_files(tmp_path, text, words):
    (tmp_path / "rois").write_text(text)
    with pytest.raises(InputError, match=words):
        tomosplit.load_rois(tmp_path / "rois")


def test_settings_round_trip_and_refuse_what_they_cannot_know():
    recipe, description = Recipe(size=3, bath="water"), Description(angles=(1.0, 2.0), flat='a "b".tif')
    assert Recipe.from_json(recipe.to_json()) == recipe
    assert Description.from_toml(description.to_toml(), "") == description
    assert description.overridden(Description(angle_step_deg=2)).angles is None
    for text, words in (
        ('{"version": 9}', "Upgrade"),
        ('{"sise": 3}', "sise"),
        ('{"cutoff": 7}', "cutoff"),
        ("[", "JSON"),
    ):
        with pytest.raises(InputError, match=words):
            Recipe.from_json(text)
