import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import pymc_pcprior as pcp
from pymc_pcprior import probit
from tests.fit.examples import DATA, NEW
from tests.helpers import assert_close

EP = {"method": "ep", "tolerance": 1e-9}
FRAME = DATA.reset_index(drop=True)


def by_hand(table):
    a, b, centred = table["group"] == "a", table["group"] == "b", table["x"] - DATA["x"].mean()
    return np.column_stack([centred, a, b, np.log(table["dose"]), centred * a, centred * b])


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda d: pl.DataFrame(d.to_dict("list")), dict])
def test_a_formula_equals_its_columns_and_keeps_its_encoding(convert):
    fit = probit.fit("ill ~ center(x) * group + np.log(dose)", convert(FRAME), **EP)
    plain = probit.fit(by_hand(DATA), DATA["ill"].to_numpy(), **EP)
    assert list(fit.summary().index[:3]) == ["intercept", "center(x)", "group[T.a]"]
    assert_close(fit.mean, plain.mean, 1e-9)
    # Two rows have neither the training mean nor all the levels.
    assert_close(fit.predict_proba(NEW[:2]), plain.predict_proba(by_hand(NEW[:2])), 1e-9)
    assert_close(fit.predict_proba(NEW.iloc[1]), plain.predict_proba(by_hand(NEW[1:2])), 1e-9)


@settings(max_examples=10)
@given(name=st.text(min_size=1).filter(lambda name: name not in ("x", "1")))
def test_a_frame_may_hold_factors_under_any_name(name):
    X = DATA[["x", "group"]].rename(columns={"group": name})
    fit = probit.fit(X, DATA["ill"], **EP)
    assert_close(fit.mean, probit.fit("ill ~ x + group", DATA, **EP).mean, 1e-9)
    assert fit.predict(X[:2]).index.equals(X.index[:2])


def test_categories_set_the_reference_and_unused_ones_are_left_out():
    group = pd.Categorical(DATA["group"], ["unused", "b", "a", "$c$"])
    fit = pcp.fit_student_t("size ~ group", DATA.assign(group=group))
    assert list(fit.summary().index[:3]) == ["intercept", "group[T.a]", "group[T.$c$]"]


def test_the_callers_functions_and_a_dot():
    def halved(x):
        return x / 2

    dotted = probit.fit("ill ~ .", DATA[["ill", "x"]], **EP)
    assert_close(probit.fit("ill ~ halved(x)", DATA, **EP).mean, dotted.mean * [1, 2], 1e-9)


def test_names_that_are_not_identifiers():
    table = DATA.rename(columns={"ill": "is.ill", "x": "blood pressure"})
    for formula in ("`is.ill` ~ `blood pressure`", "Q('is.ill') ~ I(Q('blood pressure'))"):
        fit = probit.fit(formula, table, **EP)
        assert_close(fit.mean, probit.fit("ill ~ x", DATA, **EP).mean, 1e-9)
        assert list(fit.marginal_effects().index) == ["blood pressure"]


def test_two_batches_share_the_first_encoding():
    formula = "ill ~ scale(x) + group"
    first = probit.fit(formula, DATA[:40], prior_sd=50, **EP)
    second = probit.fit(formula, DATA[40:], prior=first, **EP)
    whole = probit.fit(formula, DATA, prior_sd=50, **EP)
    assert_close(second.predict_proba(NEW), whole.predict_proba(NEW), 1e-3)
    with pytest.raises(ValueError, match="formula must be that of the result"):
        probit.fit("ill ~ x", DATA, prior=first)


@pytest.mark.parametrize(
    "term",
    ["I(x - x.mean())", "I(x > x.median())", "I(dose / dose.max())", "pd.qcut(x, 3)", "x.rank()"],
)
def test_a_transform_that_looks_at_other_rows_cannot_predict(term):
    fit = probit.fit(f"ill ~ {term}", DATA, **EP)
    for call in (lambda: fit.predict(NEW), fit.marginal_effects):
        with pytest.raises(ValueError, match="depends on the other rows"):
            call()


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("ill ~ x + group", {"group": "d"}, "'group' has the level 'd' in row"),
        ("ill ~ C(np.round(dose > 1)) + C(visit)", {"visit": 7}, "'visit' has the level 7"),
        ("ill ~ C(visit + 1)", {"visit": 7}, "8"),
        ("ill ~ np.log(dose)", {"dose": 0}, r"np.log\(dose\) is infinite"),
        ("ill ~ x", {"x": None}, "'x' is missing in row"),
    ],
)
def test_bad_new_rows_are_named(formula, changes, message):
    fit = probit.fit(formula, FRAME.assign(visit=FRAME.index % 4), **EP)
    with pytest.raises(ValueError, match=message):
        fit.predict(NEW.assign(**{"visit": 1} | changes))


def edited(column, value, **options):
    frame = FRAME.astype({column: object})
    frame.loc[17, column] = value
    return pd.read_csv(
        io.StringIO(frame.to_csv(index=False, **options)), sep=options.get("sep", ",")
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (edited("x", "n.d."), "'x' looks like numbers, but holds the text 'n.d.' in row 17"),
        (edited("x", "#DIV/0!").astype({"x": "category"}), "'#DIV/0!' in row 17"),
        (FRAME.assign(x=["n.d."] * 35 + list(FRAME["x"][35:])), "'n.d.' in row 0"),
        (edited("ill", "no", sep=";", decimal=","), "looks like numbers.* decimal"),
        (
            FRAME.assign(x=["0.5-", "0.25-", "1.5"] * 20),
            "looks like numbers, but holds the text '0.5-'",
        ),
        (edited("group", "A"), r"'A' and 'a' .* only in case or spaces.* \(see row 17\)"),
        (edited("group", "a "), "only in case or spaces"),
        (FRAME.assign(group=["\u00e9", "e\u0301", "o"] * 20), "how accents are coded"),
        (edited("group", " "), "'group' is missing in row 17"),
        (edited("x", None), """'x'.* is missing in row 17.*missing="drop\""""),
        (edited("ill", None), "y is missing in row 17"),
        (FRAME.assign(group=DATA.index.astype(str)), "an identifier or a date"),
    ],
    ids=range(12),
)
def test_bad_columns_are_named(table, message):
    for X, y in [("ill ~ x + group", table), (table[["x", "group"]], table["ill"])]:
        with pytest.raises(ValueError, match=message):
            probit.fit(X, y)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("ill ~ age", "names 'age', but the data's columns are"),
        ("x + group", "must be like"),
        ("ill ~ x +", "cannot be read"),
        ("ill ~ np.log(age)", "age"),
    ],
)
def test_bad_formulas_are_named(formula, message):
    with pytest.raises(ValueError, match=message):
        probit.fit(formula, DATA)


def test_dropped_rows_are_counted_and_only_used_columns_matter():
    holes = FRAME.astype({"x": "Float64"}).assign(unused=np.nan)
    holes.loc[3, "x"], holes.loc[5, "group"], holes.loc[8, ["ill", "size"]] = pd.NA, "", None
    before, complete = holes.copy(), FRAME.drop([3, 5, 8])
    expected = probit.fit("ill ~ x + group", complete, **EP).mean
    for fit in (
        probit.fit("I(ill == 'yes') ~ x + group", holes, missing="drop", **EP),
        probit.fit(holes[["x", "group"]], holes["ill"], missing="drop", **EP),
    ):
        assert_close(fit.mean, expected, 1e-9)
        assert "Dropped: 3 rows" in str(fit)
        assert fit.predict().index.equals(complete.index)
    fit = pcp.fit_skew_normal("size ~ x + group", holes, missing="drop")
    assert fit.log_bf01 == pcp.fit_skew_normal("size ~ x + group", complete).log_bf01
    assert "Dropped: 1 row with" in str(pcp.fit_student_t(holes["size"], missing="drop"))
    pd.testing.assert_frame_equal(holes, before)


def test_sparse_predictors_equal_dense_ones():
    X = by_hand(DATA)
    for fit in (
        lambda X: probit.fit(X, DATA["ill"], **EP),
        lambda X: pcp.fit_student_t(DATA["size"], X),
    ):
        ours, plain = fit(sparse.coo_matrix(X)), fit(X)
        for table in (lambda f, X: f.predict(X), lambda f, X: f.marginal_effects(at={"x3": 1})):
            assert_close(table(ours, sparse.csr_array(X))["mean"], table(plain, X)["mean"], 0.02)
