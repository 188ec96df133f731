"""Each way of saving one small table must give that table, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import pickle
import tomllib
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from learnwindow.datafiles.sequences import read_sequences
from learnwindow.datafiles.tables import arrays, read_column, read_envelope, read_table, read_text, source

LOAD = [1234.5, -20.25, np.nan, 987.0, 1500000.75]
HEADER = "date,Größe,city\n"
BODY = (
    "2024-01-30,1234.5,Köln\n2024-01-31,-20.25,Köln\n2024-02-01,,Köln\n"
    "2024-02-02,987,Köln\n2024-02-03,1500000.75,Köln\n"
)
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("data.csv", text)
    return buffer.getvalue()


RESAVINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "declared separator": "sep=;\n" + GERMAN,
    "decimal comma": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234").replace("1500000", "1.500.000"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234").replace("1500000", "1\u202f500\u202f000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1500000.75", '"15,00,000.75"'),
    "thousands apostrophes": CLEAN.replace("1234", "1’234"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-20.25", "($20.25)").replace("987", "987 €"),
    "percent": CLEAN.replace("-20.25", "-2025%"),
    "typographic minus": CLEAN.replace("-20.25", "−20.25"),
    "trailing minus": CLEAN.replace("-20.25", "20.25-"),
    "full-width digits": CLEAN.replace("987", "９８７"),
    "exponents": CLEAN.replace("987", "+9.87E+02").replace("1234.5", "1.2345D+03"),
    **{f"hole {word}": CLEAN.replace(",,", f",{word},") for word in ("NA", "n/a", "#DIV/0!", "-", "NULL")},
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled carriage return": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "header case": HEADER.upper() + BODY,
    "title": "Load report, spring 2024\n\n" + CLEAN,
    "padded title": "Load report,,\n,,\n" + CLEAN,
    "export details": "Exported:,2024-03-01\nRows:,5\n" + CLEAN,
    "table of details": "latitude,longitude,height,zone\n52.5,13.4,38,GMT\n\n" + CLEAN,
    "group names": "When,Measured,\n" + CLEAN,
    "units": HEADER + "day,megawatts,name\n" + BODY,
    "dashes for units": HEADER + "-,-,-\n" + BODY,
    "comments": "# from the meter\n" + CLEAN.replace("2024-02-02", "# restarted\n2024-02-02"),
    "blank rows": CLEAN.replace("Köln\n", "Köln\n  \n,,\n"),
    "repeated header": CLEAN.replace("2024-02-02", HEADER + "2024-02-02"),
    "footer": CLEAN + "Total,1502202,\n\nSource: the meter\n",
    "trailing separator": HEADER + BODY.replace("\n", ",\n"),
    "short row": CLEAN.replace(",,Köln", ""),
    "line break in a cell": CLEAN.replace("Köln", '"Köln,\nDeutz"'),
    "row labels of R": CLEAN.replace("\n2024", '\n"r",2024').replace(",", "\t"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
}  # fmt: skip


@pytest.mark.parametrize("name", RESAVINGS)
def test_resaving_changes_nothing(save, name):
    assert_array_equal(read_column(save(RESAVINGS[name]), column="größe")[1], LOAD)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.5\n-2\n3e-3\n", [1.5, -2, 0.003]),
        ("1.5, -2, 0.003", [1.5, -2, 0.003]),
        ("1,5\n-2\n0,003\n", [1.5, -2, 0.003]),
        ("1,5\n0,003\n", [1.5, 0.003]),
        ("x\n1,5\n2,25\n", [1.5, 2.25]),
        ("Run 3\nx\n(mV)\n1.5\n2\nn = 2 in all\n", [1.5, 2]),
        ('x\n1.5\n""\n\n2\n', [1.5, np.nan, 2]),
        ("NA\n1.5\n2\n", [np.nan, 1.5, 2]),
        (",0\n0,1.5\n1,2.5\n2,0.5\n", [1.5, 2.5, 0.5]),
        ("step,loss\n1,5\n2,9\n3,4\n", [5, 9, 4]),
        ("Rows,2\nRun,7\n\nname,x\na,1.5\nb,2\nc,3\n", [1.5, 2, 3]),
        ("when,x\n1 2 3 4 o'clock,5\n5 6 7 8 o'clock,7\n", [5, 7]),
        ("x\n1 234,567\n2 345,678\n", [1234.567, 2345.678]),
        ("x\n1.234\n5.678\n", [1.234, 5.678]),
        ("x\n1.230\n987\n", [1230, 987]),
        ('a,x\nu,"1,234"\nv,"5,678"\n', [1234, 5678]),
        ("a;x\nu;1,234\nv;5,678\n", [1.234, 5.678]),
        ("x\nTRUE\nFALSE\n", [1, 0]),
    ],
)
def test_the_only_column_is_found(save, text, expected):
    assert_array_equal(read_column(save(text))[1], expected)


@pytest.mark.parametrize(("other", "expected"), [("0,5", [1234, 5678]), ("0.5", [1.234, 5.678])])
def test_other_columns_settle_the_decimal_mark(save, other, expected):
    assert_array_equal(read_column(save(f"x;y\n1.234;{other}\n5.678;1\n"), column="x")[1], expected)


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=8),
    style=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", "."), ("|", ".")]),
    quoting=st.sampled_from([0, 1]),
)
def test_floats_written_by_pandas_come_back_exactly(tmp_path_factory, values, style, quoting):
    path = tmp_path_factory.mktemp("floats") / "x.csv"
    frame = pd.DataFrame({"x": values, "y": 0.5})
    frame.to_csv(path, sep=style[0], decimal=style[1], quoting=quoting, index=False)
    assert read_column(path, column="x")[1].tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nx,y\n1,2\n\nabout 3,4\n5,6\n", r"line 6, column 'x': 'about 3' is not a number"),
        ("x\nabout 3\n1.5\n2\n", r"line 2, column 'x': 'about 3' is not a number"),
        ("x\n3 kW\n1.5\n2\n", r"line 2, column 'x': '3 kW' is not a number"),
        ("x\n1.5\n2\n3 kW\n", r"line 4, column 'x': '3 kW' is not a number"),
        ('x,y\n1,"a\nb"\noops,c\n3,d\n', r"line 4, column 'x': 'oops'"),
        ("x;y\n1.234;1\n5.678;2\n", r"line 2, column 'x': '1.234' could be 1234 or 1.2340: save"),
        ("x\ty\n1,234\t1\n5,678\t2\n", r"'1,234' could be 1234 or 1.2340"),
        ("x;y\n1,5;1\n2.5;2\n3,5;2\n", r"line 3, column 'x': '2.5' has '.' as its decimal mark"),
        ("1,5\n2,25\n", r"'1,5', could be one number or two: add a line of column names"),
        ("d,x\n2024-01-01,1,5\n2024-01-02,2,5\n", r"line 2: '2024-01-01,1,5' has 3 cells, where"),
        ("x y z\n1 2 3.5\n1 2\n1 2 3.5\n", r"line 3: '1 2' has 2 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', r"line 3: a quotation mark is never closed"),
        ("x\n1\n-inf\n", r"line 3, column 'x': '-inf' is infinite"),
        ("x,x\n1.5,2\n", r"could be any of 'x \(column 1\)', 'x \(column 2\)'"),
        ("xx,y\n1.5,2\n", r"no column 'x'. Did you mean 'xx'\? Its columns are 'xx', 'y'"),
        ("x,y\n,1.5\nNA,2\n", r"column 'x' holds no values"),
        ("x,y\n", "no rows of data"),
        ("", "is empty"),
        ('[{"x": 1}]', "JSON"),
        (bytes(range(256)) * 4, "is not text"),
        (pickle.dumps([1.0]), "is a pickle"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old or password-protected Excel"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged or incomplete"),
        (zipped(CLEAN)[:-30], "damaged or incomplete"),
        (b"PAR1 and no more", "damaged or incomplete"),
        (b"\x93NUMPY\x01\x00\x10\x00{'descr': (", "damaged or incomplete"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value[:20],
)  # fmt: skip
def test_doubt_and_damage_get_a_message(save, content, message):
    with pytest.raises(ValueError, match=message):
        read_column(save(content), column="x")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("date,101,205\n2024-01-01,1.5,2\n2024-01-02,2.5,3\n", ("date", "101", "205")),
        ("land,1960,1961,1962\na,1.5,2,3\nb,2.5,3,4\n", ("land", "1960", "1961", "1962")),
        ("0,1\n1.5,2\n2.5,3\n", ("0", "1")),
        ("a,0\nb,1.5\n", ("column 1", "column 2")),
    ],
)
def test_numbers_as_names(save, text, names):
    table = read_table(save(text))
    assert (table.columns, len(table)) == (names, 2)


def test_columns_are_never_pooled(save):
    with pytest.raises(ValueError, match=r"2 columns of numbers.*'column 1', 'column 2'.*--column"):
        read_column(path := save("0.5 7.5\n0.1 9.5\n0.3 8.5\n"))
    assert_array_equal(read_column(path, column="2")[1], [7.5, 9.5, 8.5])


@pytest.mark.parametrize("label", ["a" * 500, '"a"'], ids=["plain", "quoted"])
def test_values_and_lines_stay_right_in_a_long_file(save, label):
    table = read_table(save("x,label\n" + "".join(f"{row},{label}\n\n" for row in range(2500))))
    assert_array_equal(table.numbers("x"), np.arange(2500))
    assert_array_equal(table.lines, 2 + 2 * np.arange(2500))


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="a folder"):
        read_table(tmp_path)


def test_names_stay_text(save):
    names = ("<script>", "$x_$", "=1+1", "[red]", "{0}", "a.*(")
    table = read_table(save(",".join(names) + "\n1.5,2,3,4,5,6\n2.5,3,4,5,6,7\n"))
    assert table.columns == names
    assert [table.numbers(table.find(name.upper()))[0] for name in names] == [1.5, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Температура воздуха", "cp1251"), ("平均気温と降水量の合計", "cp932"), ("°C µm", "cp1252")],
)
def test_legacy_encodings(save, name, encoding):
    assert read_table(save(f"t;{name}\n1;2,5\n2;3,5\n".encode(encoding))).columns == ("t", name)


def test_what_is_left_out_is_noted(save):
    assert read_table(save("Report\n\n" + CLEAN + "Total,9,\n")).notes == (
        "Left out 1 line above the data, from line 1: 'Report'.",
        "Left out 1 line below the data, from line 9: 'Total 9'.",
    )


def test_typed_formats(tmp_path):
    frame = pd.DataFrame({"x": [1.234, np.nan, 5.678], "city": pd.Categorical(["a", "b", "a"])})
    frame.index = pd.date_range("2024-01-01", periods=3)
    frame.to_parquet(tmp_path / "parquet")
    frame.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    np.save(tmp_path / "a.npy", frame[["x"]].to_numpy(dtype=">f8"))
    np.save(tmp_path / "fields.npy", np.array([(x, "a") for x in frame.x], dtype=[("x", "f8"), ("s", "U1")]))
    np.savez_compressed(tmp_path / "a.npz", x=frame.x, alpha=1.5)
    for name in ("parquet", "a.xlsx", "a.npy", "fields.npy", "a.npz"):
        assert_array_equal(read_column(tmp_path / name)[1], frame.x, err_msg=name)


def test_workbooks_with_several_sheets(tmp_path):
    def book(*sizes):
        with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
            for index, size in enumerate(sizes):
                pd.DataFrame({"x": [index + 0.5] * size}).to_excel(
                    writer, sheet_name=f"s{index}", index=False
                )
        return tmp_path / "a.xlsx"

    assert_array_equal(read_column(book(1, 9))[1], [1.5] * 9)
    with pytest.raises(ValueError, match="sheets 's0', 's1': hide"):
        read_column(book(8, 9))


def test_object_arrays_are_never_unpickled(tmp_path):
    ragged = np.array([[1], [2, 3]], dtype=object)
    np.save(tmp_path / "a.npy", ragged)
    np.savez(tmp_path / "a.npz", inputs=ragged, targets=ragged)
    for read, name in ((read_table, "a.npy"), (read_table, "a.npz"), (read_sequences, "a.npz")):
        with pytest.raises(ValueError, match="pickled Python objects"):
            read(tmp_path / name)


def test_limits(save, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="10,001 columns, and the limit is 10,000"):
        read_table(save(("1.5," * 10_000 + "1\n") * 2))
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(ValueError, match="more than 4 GB"):
        read_table(tmp_path / "huge.npy")
    monkeypatch.setattr(source, "MAX_TEXT_BYTES", 100)
    monkeypatch.setattr(arrays, "MAX_ARRAY_BYTES", 100)
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros(100))
    for content in (CLEAN, RESAVINGS["gzip"], RESAVINGS["zip"], (tmp_path / "a.npz").read_bytes()):
        with pytest.raises(ValueError, match="the limit for its format"):
            read_table(save(content))


@pytest.mark.parametrize(
    "text",
    [
        "lag,envelope\n1,0.9\n2,0.5\n3,0.25\n",
        "1,0.9\n2,0.5\n3,0.25\n",
        "0.9\n0.5\n0.25\n",
        "# lag value\n0 1\n1.0e+00 0.9\n2.0e+00 0.5\n3.0e+00 0.25\n",
        "Envelope;LAG\n-;-\n0,25;3\n0,9;1\n0,5;2\n",
        ",lag,f,low\n0,1,0.9,0.1\n1,2,0.5,0.1\n2,3,0.25,0.1\n",
    ],
)
def test_envelopes(save, text):
    assert_allclose(read_envelope(save(text))[1:], [[1, 2, 3], [0.9, 0.5, 0.25]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lag,f\n1,0.9\n1,0.5\n", "line 3, column 'lag': '1' is there twice"),
        ("lag,f\n1,0.9\n2.5,0.5\n", "line 3, column 'lag': '2.5' is not a lag"),
        ("lag,f\n1,0.9\n2,-0.5\n", "line 3, column 'f': '-0.5' is not an envelope's value"),
        ("lag,f\n1,0.9\n2,\n", "line 3, column 'f': '' is not an envelope's value"),
        ("a,b,c\n1,0.9,1\n2,0.5,1\n", "name one column 'lag' and one 'envelope'"),
        ("a,b\n1,high\n2,low\n", "name one column 'lag' and one 'envelope'"),
    ],
)
def test_bad_envelopes(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_envelope(save(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_configs(save, encoding, end):
    text = f'name =\u00a0"Köln\u00a0\\"1\\""{end}\u00a0steps = 3{end}'
    assert tomllib.loads(read_text(save(text.encode(encoding)))) == {"name": 'Köln\u00a0"1"', "steps": 3}


def test_sequences_keep_their_types(tmp_path):
    tokens, labels = np.arange(12).reshape(3, 4), np.array([0, 1, 0])
    np.savez(tmp_path / "a.npz", X=tokens, y=labels, Lengths=[4.0, 2.0, 1.0])
    for found, expected in zip(read_sequences(tmp_path / "a.npz"), (tokens, labels, [4, 2, 1]), strict=True):
        assert_array_equal(found, expected, strict=True)
    np.savez(tmp_path / "a.npz", inputs=tokens, targets=labels)
    assert read_sequences(tmp_path / "a.npz")[2] is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": None}, "no array named 'targets', only 'inputs'"),
        ({"targets": np.zeros(5)}, "must hold the same sequences"),
        ({"targets": np.array(["a", "b", "c"])}, "must hold real numbers"),
        ({"inputs": np.zeros(3)}, "inputs must have shape"),
        ({"lengths": [4, 5, 1]}, "from 1 to 4, got 5 at index 1"),
        ({"lengths": [4]}, "one entry per sequence"),
    ],
)
def test_bad_sequences(tmp_path, changes, message):
    given = {"inputs": np.zeros((3, 4, 2)), "targets": np.zeros(3)} | changes
    np.savez(tmp_path / "a.npz", **{name: array for name, array in given.items() if array is not None})
    with pytest.raises(ValueError, match=message):
        read_sequences(tmp_path / "a.npz")
