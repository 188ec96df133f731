import pytest

from learnwindow.datafiles.windows import read_windows


def read(tmp_path, text):
    path = tmp_path / "windows.csv"
    path.write_text(text, encoding="utf-8")
    return read_windows(path)


@pytest.mark.parametrize(
    "text",
    [
        "n,window\n10,0\n100,5\n1000,>=64\n",
        "H_N;Sample size\n0;10\n5;100\n≥ 64;1000\n",
        "10,0\n100,5\n1000,64+\n",
        "x\ty\n10\t0\n100\t5\n1e3\tat least 64\n",
        ",n,lag,low,status\n0,10,0,0,none\n1,100,5,4,resolved\n2,1000,64,64,at_least\n",
        "N,lag,censored\n10,0,FALSE\n100,5,\n1000,64,TRUE\n",
    ],
)
def test_the_ways_to_write_windows_agree(tmp_path, text):
    found = read(tmp_path, text)
    assert (list(found.n), list(found.lags)) == ([10, 100, 1000], [0, 5, 64])
    assert list(found.at_least) == [False, False, True]


def test_seeds_are_pooled_and_models_are_not(tmp_path):
    rows = "".join(f"{group},{n},{n + group}\n" for group in (1, 2) for n in (10, 20, 40))
    assert read(tmp_path, "seed,n,lag\n" + rows).n.size == 6
    with pytest.raises(ValueError, match="separate windows for each 'model'"):
        read(tmp_path, "model,n,lag\n" + rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n,lag\n10,1\n100,2.5\n", "line 3, column 'lag'.*whole number"),
        ("n,lag\n10,1\n100,\n1000,3\n", "line 3, column 'lag'"),
        ("n,lag\n10,1\n100,<5\n1000,7\n", "line 3, column 'lag'.*not a number"),
        ("n,lag\n0,1\n100,2\n", "line 2, column 'n'"),
        ("n,lag,status\n10,1,resolved\n100,0,too_few_sequences\n", "line 3, column 'status'"),
        ("a,b,c\n10,1,3\n100,2,4\n", "name one column 'n'"),
        ("lag\n1\n2\n", "name one column 'n'"),
        ("seed,n\n1,10\n2,100\n", "name one column 'n'"),
        ("n,window\n10,\n100,\n", "line 2, column 'window'"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)
