import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tomosplit
from tomosplit import Channels, InputError, Recipe
from tomosplit.description import Description
from tomosplit.io.text.coefficients import load_coefficients
from tomosplit.io.text.lists import in_degrees, in_kev, parse_list, read_energy_table
from tomosplit.io.units import factor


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


def rois_from(folder, text):
    (folder / "rois.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return tomosplit.load_rois(folder / "rois.csv")


@given(st.lists(st.text(st.characters(categories=["L", "N", "S"]), min_size=1, max_size=6), min_size=1, max_size=3))
def test_any_utf8_name_is_kept(tmp_path_factory, names):
    names = [*names, "total", "Sum", "#1", "\N{WOMAN}\N{ZERO WIDTH JOINER}\N{MICROSCOPE} iodine", "Total"]
    text = "name,x,y,radius\n" + "".join(f"{name},5,6,2\n" for name in names)
    assert [roi.name for roi in rois_from(tmp_path_factory.mktemp("rois"), text)] == names


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_get_a_message(tmp_path, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        rois_from(tmp_path, "name,x,y,radius\nLäns,1,2,3\n".encode(encoding))


def test_every_column_of_an_roi_table_counts(tmp_path):
    text = """,ROI name,shape,x,y,Slices,diameter,width,height,colour,comment
0,a,Ellipse,10,20,2 to 4,,6,4,red,the lens
1,b,square,10,20,all,8,,,,
# measured on Monday
2,c,,10,20,7,8,,,#00ff00,
,Total,,30,60,,,,,,
Made with a spreadsheet
"""
    found = [
        (roi.name, roi.shape, roi.extent, np.ptp(roi.points, axis=0).tolist()) for roi in rois_from(tmp_path, text)
    ]
    assert found == [
        ("a", "ellipse", (2, 4), [4, 6]),
        ("b", "rectangle", None, [8, 8]),
        ("c", "ellipse", (7, 7), [8, 8]),
    ]
    assert rois_from(tmp_path, text)[0].colour == "#ff0000"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y,r,depth\n1,2,3,4", "'depth' .* unknown"),
        ("x,y,r,shape\n1,2,3,star", "shape 'star'"),
        ("x,y,r,width\n1,2,3,9", "disagree"),
        ("x,y,r,\n1,2,3,4", "more cells"),
        ("name,x,y,r\nlens\nair,1,2,3", "Line 2"),
        ("name,x,y,r\nair,1,2,3\nlens,,,", "Line 3"),
    ],
)
def test_no_column_or_row_of_rois_is_passed_over(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        rois_from(tmp_path, text)


BINS = Channels.from_edges([20, 26, 30, 40])


def coefficients_from(folder, text, channels=BINS):
    (folder / "table.csv").write_text(text, "utf-8")
    found = load_coefficients(folder / "table.csv", channels)
    return dict(zip(found.names, found.coefficients.T.round(6).tolist()))


@pytest.mark.parametrize(
    "text",
    [
        "energy,Binder,Indium\n35,0.3,5\n23,0.8,7\n28,0.4,9",
        "Indium (cm²/g);E [eV];Binder (m2/kg)\n2;50000;0,01\n5;35000;0,03\n9;28000;0,04\n7;23000;0,08",
        "bin,Binder,Indium,notes\n2,0.4,9,\n3,0.3,5,\n1,0.8,7,new",
        "bin (keV),Binder,Indium\n30-40,0.3,5\n26-30,0.4,9\n20-26,0.8,7",
        "low,high,Binder,Indium\n30,40,0.3,5\n26,30,0.4,9\n20,26,0.8,7",
        "keV,Binder,Indium\n21.5,0.9,8\n24.5,0.7,6\n28,0.4,9\n35,0.3,5",
        ",Binder,Indium\n0,0.8,7\n1,0.4,9\n2,0.3,5",
    ],
)
def test_coefficients_follow_their_energies_and_keep_every_material(tmp_path, text):
    assert coefficients_from(tmp_path, text) == {"Binder": [0.8, 0.4, 0.3], "Indium": [7, 9, 5]}


@pytest.mark.parametrize(
    ("text", "channels", "words"),
    [
        ("energy,a,b\n20,0.8,7\n26,0.4,9\n30,0.3,5", BINS, "no row for the channel at 23 keV"),
        ("energy,a,b\n35,0.3,5\n28,0.4,9\n23,0.8,7", Channels.uncalibrated(3), "do not rise"),
        ("a,b (1/cm)\n0.8,7\n0.4,9\n0.3,5", BINS, "is in 1/cm"),
        ("a,b,c\n0.8,7,?\n0.4,9,?\n0.3,5,?", BINS, "'c' .* no coefficients"),
        ("a,a\n0.8,7\n0.4,9\n0.3,5", BINS, "name of its own"),
    ],
)
def test_coefficients_that_do_not_fit_are_refused(tmp_path, text, channels, words):
    with pytest.raises(InputError, match=words):
        coefficients_from(tmp_path, text, channels)


def test_millielectronvolts_are_not_megaelectronvolts(tmp_path):
    assert [factor(unit, "energy") for unit in ("MeV", "meV", "MEV", "KEV")] == [1e3, 1e-6, None, 1]
    assert in_kev(parse_list("energy (MeV)\n0.02\n0.03", "energy", "")).tolist() == [20, 30]
    for text in ("energy (meV)\n0.2\n0.3", "0.2 meV\n0.3 meV", "energy (mev)\n0.2\n0.3"):
        with pytest.raises(InputError, match=r"meV|'mev' is no known unit"):
            in_kev(parse_list(text, "energy", ""))
    (tmp_path / "spectrum.csv").write_text("photons,E (MeV)\n5,0.2\n7,0.3")
    assert read_energy_table(tmp_path / "spectrum.csv").tolist() == [[200, 5], [300, 7]]


def test_a_description_in_other_spellings():
    assert Description.from_toml('Pixel-MM = 2\nbeam = "Parallel"', "") == Description(pixel_mm=2, beam="parallel")
    for text, words in (("pixel_mm = 1\nPixel_mm = 2", "twice"), ("pixel_mm = true", "needs a value")):
        with pytest.raises(InputError, match=words):
            Description.from_toml(text, "")
