import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal
from scipy.io import savemat
from scipy.sparse import csc_array

from neurospec.errors import InputError
from neurospec.stimuli import read_scores, read_table

TABLE = [[1.5, -2], [3, 4000.25], [0.125, 6]]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3,4000.25\n0.125,6",
        "\ufeffx;y\r\n1,5;-2\r\n3;4.000,25\r\n;\r\n0,125;6\r\n",
        "My samples, 2024\n\nx\ty\n1.5\t−2\n3\t4,000.25\n0.125\t6\n",
        "# saved by numpy\n  1.5e0   -2\n  3 4000.25\n  .125 6\n",
        'sep=,\nx,y,\n"1,5",-2,\n3,"4000,25",\n"0,125",6,\n',
        ",0,1\n0,1.5,-2\n1,3,4000.25\n2,0.125,6\n",
        "0,1\n1.5,-2\n3,4000.25\n0.125,6\n",
        '"x" "y"\n"1" 1.5 -2\n"2" 3 4000.25\n"3" 0.125 6\n',
        "name,x,y,note\nan a,1.5,-2,ok\nb,3,4000.25\nname,x,y,note\nc,0.125,6,\n",
        ",,\n,x,y\n,1.5,-2\n,3,4000.25\n,0.125,6\n",
    ],
)
def test_a_table_as_people_save_it(saved, text):
    assert_array_equal(read_table(saved(text)), TABLE)


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e9, 1e9)),
    st.sampled_from([(",", "."), (";", "."), ("\t", ".")]),
    st.booleans(),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, values, marks, index):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    pd.DataFrame(values).add_prefix("x").to_csv(path, sep=marks[0], decimal=marks[1], index=index)
    assert_array_equal(read_table(path), values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,\n3,4\n5,6", "line 2, column 2: the value is missing"),
        ("x,y\n#DIV/0!,2\n3,4\n5,6", "line 2, column 1"),
        ("x\n#N/A\n3\n5", "line 2, column 1"),
        ("x\nNA\n3\n5", "line 2, column 1"),
        ("oops,2.5\n3,4\n5,6", "line 1, column 1"),
        ("x,y\n1,2\n3,nan", "line 3, column 2"),
        ("x,y\n1,2\n3,4,5\n6,7", "line 3, column 3"),
        ("x,y\n1.5,2%\n3,4%", "line 2, column 2"),
        ("x,y\n1.5,2.0D-03\n3,4.0D-03", "line 2, column 2"),
        ("name,x\na,1\nb,2\nTotal,3", "summary"),
        ("x;y\n1,234;2\n3;4", "decimals or thousands"),
        ("x;y\n1,5;2\n3;4.000", "decimal commas"),
        ("x\n1,5\n2,25", "decimal comma"),
        ("x,y\n", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(text))


def test_binary_tables(tmp_path, save_mat73):
    np.save(tmp_path / "a.npy", np.array(TABLE, ">f4"))
    savemat(tmp_path / "a.mat", {"x": TABLE, "rate": 2})
    for path in (tmp_path / "a.npy", tmp_path / "a.mat", save_mat73(x=np.array(TABLE))):
        assert_array_equal(read_table(path), TABLE)
    savemat(tmp_path / "a.mat", {"x": [1, 2, 3], "y": TABLE})
    assert_array_equal(read_table(tmp_path / "a.mat", "x"), [[1], [2], [3]])
    dataset = xarray.Dataset({"v1": (("unit", "sample"), np.transpose(TABLE)), "steps": ("sample", [1, 2, 3])})
    dataset.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    assert_array_equal(read_table(tmp_path / "a.nc", "v1"), TABLE)
    np.save(tmp_path / "a.npy", [1, np.inf])
    for name, cause in (("a.nc", "v1, steps"), ("a.mat", r"x \(1×3\), y"), ("a.npy", "inf in sample 2")):
        with pytest.raises(InputError, match=cause):
            read_table(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "Ref/a.png,b.png,1.5\nRef/a.png,c.png,-2",
        "Scores\n\nDMOS;Distorted;Reference;sd\n(0-100);(file);(file);-\n1,5;B.PNG;ref\\A.png;3\n-2;c.png;ref/a.png;4",
        "dist_img,ref_img,dmos,var\nb.png,Ref/a.png,1.5,0.1\nc.png,Ref/a.png,-2,0.2\n",
        ",first,second,judged\n0,Ref/a.png,b.png,1.5\n1,Ref/a.png,c.png,-2\n",
    ],
)
def test_score_lists(tmp_path, saved, text):
    (tmp_path / "Ref").mkdir()
    for name in ("Ref/a.png", "b.png", "c.png"):
        (tmp_path / name).touch()
    scores = read_scores(saved(text))
    assert scores.reference == [tmp_path / "Ref/a.png"] * 2
    assert scores.distorted == [tmp_path / "b.png", tmp_path / "c.png"]
    assert scores.scores.tolist() == [1.5, -2]


@pytest.mark.parametrize(
    "pairs",
    [
        [("a.png", "b.png"), ("a.png", "c.png")],
        [("refimgs/a.png", "jpeg/b.png"), ("refimgs/c.png", "blur/d.png")],
        [("a.png", "distorted/a.png"), ("b.png", "distorted/b.png")],
        [("cat.png", "cat_q10.jpg"), ("dog.png", "dog-blur.png")],
    ],
)
@pytest.mark.parametrize("row", ["{0},{1},3", "{1},{0},3", "3,{1},{0}"])
@pytest.mark.parametrize("header", ["", "x,y,z\n"])
def test_unnamed_columns_take_their_roles_from_their_files(tmp_path, saved, pairs, row, header):
    scores = read_scores(saved(header + "\n".join(row.format(*pair) for pair in pairs)))
    assert list(zip(scores.reference, scores.distorted, strict=True)) == [
        (tmp_path / a, tmp_path / b) for a, b in pairs
    ]


@pytest.mark.parametrize("text", ["a.png,b.png,1\nc.png,d.png,2", "a.png,ref/b.png,1\na.png,ref/c.png,2"])
def test_roles_that_the_files_do_not_show_are_asked_for(saved, text):
    with pytest.raises(InputError, match="which column has the references"):
        read_scores(saved(text))


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT"])
def test_netcdf_3(tmp_path, version):
    xarray.Dataset({"x": (("sample", "unit"), TABLE)}).to_netcdf(tmp_path / "a.nc", format=version, engine="scipy")
    assert_array_equal(read_table(tmp_path / "a.nc"), TABLE)


@pytest.mark.parametrize("dense", [np.array([[0, 2.5, 0], [-1, 0, 0]]), np.eye(3, 2, dtype=bool), np.zeros((2, 4))])
def test_a_sparse_matlab_matrix(tmp_path, save_mat73, dense):
    matrix = csc_array(dense)
    savemat(tmp_path / "a.mat", {"W": matrix})
    with h5py.File(newer := save_mat73(), "a") as file:
        group = file.create_group("W")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(len(dense)))
        group["jc"] = matrix.indptr.astype("u8")
        if matrix.nnz:
            group["data"], group["ir"] = matrix.data.astype(float), matrix.indices.astype("u8")
    for path in (tmp_path / "a.mat", newer):
        assert_array_equal(read_table(path), dense)


def test_a_sound_file_of_an_unknown_kind_is_not_called_damaged(saved):
    octave = saved("# Created by Octave\n# name: x\n# type: matrix\n# rows: 1\n" + " 1 2" * 50, "a.mat")
    for path, cause in ((octave, "may be of a kind that neurospec does not read"), (saved("CDF\5", "a.nc"), "CDF-5")):
        with pytest.raises(InputError, match=cause):
            read_table(path)


def test_doubtful_score_lists(saved):
    path = saved("reference,distorted,mos,dmos\na.png,b.png,1,2\na.png,c.png,3,")
    assert read_scores(path, column="MOS").scores.tolist() == [1, 3]
    with pytest.raises(InputError, match="which column is the score"):
        read_scores(path)
    with pytest.raises(InputError, match="line 3: the score ''"):
        read_scores(path, column="dmos")
    with pytest.raises(InputError, match="line 2: more cells"):
        read_scores(saved("reference,distorted,mos\na.png,b.png,1,5"))


@pytest.mark.parametrize("entry", ["", "mos_with_names.txt", "mos.txt"])
def test_tid_as_distributed(tmp_path, saved, entry):
    files = ["reference_images/I01.BMP", "reference_images/i25.bmp"]
    files += ["distorted_images/i01_01_1.bmp", "distorted_images/I25_17_4.BMP"]
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    saved("5.51429 I01_01_1.bmp\r\n3 i25_17_4.bmp\r\n", "mos_with_names.txt")
    saved("5.51429\r\n3\r\n", "mos.txt")
    scores = read_scores(tmp_path / entry)
    assert scores.reference + scores.distorted == [tmp_path / name for name in files]
    assert (scores.scores.tolist(), scores.name, scores.columns["type"]) == ([5.51429, 3], "mos", ["01", "17"])
