import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skdbn import CategoricalRBM, LatentClassModel, MoB
from skdbn._kernels.matches import count_similar
from skdbn.sequences import contact_scores, mutation_scan, read_alignment, sequence_weights
from tests.estimators import peak_bytes


def read(folder, name, text, **options):
    (folder / name).write_bytes(text.encode())
    return ["".join(row) for row in read_alignment(folder / name, **options)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.fasta", ">a\nACD-F\n>b\nAC--W\n"),
        ("small.FA", "\ufeff\n>a caf\u00e9\r\nacd\r\n.f \r\n\r\n>b\r\nAC-\r\n-W"),
        ("commented.fas", "; made by hand\n>a\nACD-F\n>a\nAC--W\n"),
        ("inserts.a2m", ">a\nACkkD-F\n>b\nAC..--W\n"),
        ("inserts.a3m", ">a\nACkkD-F\n>b\nAC--W\n"),
        ("blocks.sto", "# STOCKHOLM 1.0\n#=GF ID x\na ACD\nb AC-\n\na -F\nb .W\n//\n"),
        ("inserts.sto", "# STOCKHOLM 1.0\na ACkD-F\nb AC.--W\n//\n"),
    ],
)
def test_files_as_saved_read_alike(tmp_path, name, text):
    assert read(tmp_path, name, text) == ["ACD-F", "AC--W"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.fasta", ">a\nACD\n>short\nAC\n>c\nACD\n", "Record 2 .*'short', has 2 sites"),
        ("x.fasta", ">blank\n>b\nAC\n", "'blank', is empty"),
        ("x.fasta", ">a\nAC\n>digit\nA1\n", "'digit', holds '1'"),
        ("x.fasta", "", "holds no fasta record"),
        ("x.sto", "# STOCKHOLM 1.0\na ACD\nshort AC\n//\n", "short"),
        ("x.sto", ">a\nAC\n", "cannot be read as stockholm"),
        ("x.txt", ">a\nAC\n", "Give format"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, name, text)


@given(st.integers(1, 12), st.integers(1, 70), st.sampled_from([0, 0.5, 0.8, 1]))
def test_weights_count_the_similar_sequences(n_rows, width, identity):
    X = np.random.default_rng(width).choice(list("AC-"), (n_rows, width), p=[0.8, 0.1, 0.1])
    n_similar = np.sum((X[:, None] == X).sum(axis=2) * 10 >= round(10 * identity) * width, axis=1)
    assert_allclose(sequence_weights(X, identity), 1 / n_similar)
    assert_allclose(sequence_weights(["".join(row) for row in X], identity), 1 / n_similar)
    codes = X.view(np.uint32).astype(np.uint8)
    assert np.array_equal(count_similar(codes, codes, 3), count_similar.twin(codes, codes, 3))


def test_weights_need_no_table_of_all_pairs():
    X = np.random.default_rng(0).integers(20, size=(6000, 30), dtype=np.uint8)
    sequence_weights(X[:5])
    assert peak_bytes(lambda: sequence_weights(X)) < 2_000_000


def family(n_rows=1500):
    """Sites 0 and 4 touch, and so do 4 and 7. That 0 and 7 agree is no contact."""
    rng = np.random.default_rng(0)
    X = rng.choice(list("ACD-"), (n_rows, 9))
    for site, source in (4, 0), (7, 4):
        X[:, site] = np.where(rng.random(n_rows) < 0.7, X[:, source], X[:, site])
    return X


@pytest.mark.parametrize(
    "blank", [CategoricalRBM(0, lateral=True), CategoricalRBM(16)], ids=["potts", "rbm"]
)
def test_contacts_are_the_direct_couplings(blank):
    X = family()
    scores = contact_scores(blank.set_params(n_iter=60, random_state=0).fit(X), X)
    assert_allclose(scores, scores.T)
    assert min(scores[0, 4], scores[4, 7]) > 2 * np.sort(np.triu(scores).ravel())[-3]


@pytest.mark.parametrize(
    "blank", [CategoricalRBM(4, n_iter=5), LatentClassModel(2, max_iter=5, tol=0)]
)
def test_a_scan_holds_each_mutants_change_of_score(blank):
    frame = pd.DataFrame(family(200), columns=list("abcdefghi")).replace({"b": {"D": "A"}})
    model = blank.set_params(random_state=0).fit(frame)
    scan = mutation_scan(model, "".join(frame.iloc[0]))
    assert scan.shape == (9, 4) and np.isnan(scan).sum() == np.isnan(scan[1, 3]) == 1
    changes = [
        model.score(frame[:1].assign(e=letter)) - model.score(frame[:1]) for letter in "-ACD"
    ]
    assert_allclose(scan[4], changes, atol=1e-9)
    with pytest.raises(ValueError, match="9 aligned sites"):
        mutation_scan(model, "ACD")
    with pytest.raises(TypeError, match="model of labels"):
        mutation_scan(MoB().fit([[0, 1]]), "AC")
