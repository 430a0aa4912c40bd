import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import spr_cli
from spr_cli import CleanClassifier

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks_pass(monkeypatch):
    known, select = {}, CleanClassifier._select

    def once(self, features, labels):
        """Most checks fit the same few tables, and a selection takes far longer than they do."""
        table = features.toarray() if hasattr(features, "toarray") else np.asarray(features)
        key = (type(features), table.shape, table.tobytes(), repr(labels.tolist()))
        if key not in known:
            known[key] = select(self, features, labels)
        return known[key]

    monkeypatch.setattr(CleanClassifier, "_select", once)
    results = check_estimator(CleanClassifier(LogisticRegression(), jobs=1), on_fail=None)
    assert len(results) > 40
    assert not [(one["check_name"], one["exception"]) for one in results if one["status"] == "failed"]


def test_the_estimator_sees_the_selected_rows_with_their_weights_and_minus_one_is_a_class(noisy):
    weights, kept = np.linspace(1, 5, 600), spr_cli.select(noisy.features, noisy.labels).indices
    fitted = CleanClassifier(GaussianNB()).fit(noisy.features, noisy.labels - 1, sample_weight=tuple(weights))
    direct = GaussianNB().fit(noisy.features[kept], noisy.labels[kept] - 1, sample_weight=weights[kept])
    assert np.array_equal(fitted.predict_proba(noisy.features), direct.predict_proba(noisy.features))
    assert np.array_equal(np.flatnonzero(fitted.trained_on_), kept)
    assert (fitted.classes_.tolist(), fitted.unfiltered_classes_.tolist()) == ([-1, 0, 1, 2], [])
    assert not hasattr(fitted, "decision_function")


def test_a_search_over_a_pipeline_beats_training_on_all_rows(make_noisy):
    data = make_noisy(900, noise=0.3)
    x, y, new, true = data.features[:600], data.labels[:600], data.features[600:], data.true_labels[600:]
    pipeline = make_pipeline(StandardScaler(), CleanClassifier(KNeighborsClassifier(1)))
    search = GridSearchCV(
        pipeline, {"cleanclassifier__q": [0.05, 0.2]}, cv=ShuffleSplit(1, random_state=0), error_score="raise"
    ).fit(x, y)
    assert search.score(new, true) > KNeighborsClassifier(1).fit(x, y).score(new, true) + 0.1


def test_a_data_frame_reaches_the_estimator_with_its_names(noisy):
    frame = pd.DataFrame(noisy.features, columns=list("abcdefgh"), index=np.arange(600)[::-1])
    by_name = make_pipeline(make_column_transformer(("passthrough", list("abcdefg"))), GaussianNB())
    names = np.array(list("wxyz"))
    fitted = CleanClassifier(by_name).fit(frame, pd.Series(names[noisy.labels], frame.index))
    assert fitted.score(frame, names[noisy.true_labels]) > 0.85


@pytest.mark.parametrize(("q", "kind", "classes"), [(1e-5, "unfiltered", 5), (0.1, "unfiltered_classes", 1)])
def test_training_on_rows_that_were_not_selected_is_never_silent(noisy, q, kind, classes):
    labels = np.where(np.arange(600) < 2, 9, noisy.labels)
    with pytest.warns(spr_cli.SprWarning) as caught:
        fitted = CleanClassifier(GaussianNB(), q).fit(noisy.features, labels)
    assert kind in [one.message.kind for one in caught]
    assert len(fitted.unfiltered_classes_) == classes
    assert fitted.trained_on_[:2].all()
    assert fitted.trained_on_.all() == (fitted.selection_ is None) == (kind == "unfiltered")
    assert fitted.predict_proba(noisy.features).shape == (600, 5)
    with pytest.raises(spr_cli.NothingSelected):
        CleanClassifier(GaussianNB(), q, if_none_selected="raise").fit(noisy.features, labels)


@pytest.mark.parametrize("options", [{"q": 2}, {"if_none_selected": "ignore"}])
def test_a_bad_option_is_an_error_and_no_reason_to_use_all_rows(noisy, options):
    with pytest.raises(spr_cli.InputError, match=next(iter(options))):
        CleanClassifier(GaussianNB(), **options).fit(noisy.features, noisy.labels)


def test_the_package_works_without_pandas():
    code = "import sys; sys.modules['pandas'] = None\nfrom spr_cli import *\n"
    code += "print(select.__name__, CleanClassifier.__name__)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.stdout == "select CleanClassifier\n"
    assert "CleanClassifier" in dir(spr_cli)


def test_results_as_frames_and_in_one_line(noisy):
    x, y = noisy.features, np.where(np.arange(600) < 9, -1, noisy.labels)
    selection, ranking, filtered = spr_cli.select(x, y), spr_cli.path(x, y), spr_cli.knockoffs(x, y)
    validation = spr_cli.cv(x, y, dims=2, ridge=1, folds=2)
    assert selection.to_frame().query("selected").index.tolist() == selection.indices.tolist()
    assert list(selection.to_frame()) == ["selected", "undecided", "p_clean", "suggested_label"]
    assert ranking.to_frame().query("rank == 1").index.tolist() == [ranking.order[0]]
    assert filtered.to_frame().w.isna().tolist() == (y == -1).tolist()
    assert validation.to_frame().query("chosen").e_val.tolist() == [validation.chosen.e_val]
    assert repr(selection).startswith(f"<Selection: {len(selection.indices)} of 600 rows selected; estimated FSR ")
    for result in (selection, ranking, filtered, validation):
        assert len(repr(result)) < 130
        assert f"; {len(result.warnings)} warning" in repr(result)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_estimator_for_the_rows_that_are_kept(noisy, routing):
    weights = np.where(noisy.labels == 0, 20.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=routing):
        inner = LogisticRegression().set_fit_request(sample_weight=True) if routing else LogisticRegression()
        model = make_pipeline(CleanClassifier(inner, jobs=-1))
        model.fit(noisy.features, noisy.labels, **{"cleanclassifier__" * (not routing) + "sample_weight": weights})
    kept = model[0].trained_on_
    alone = LogisticRegression().fit(noisy.features[kept], noisy.labels[kept], weights[kept])
    np.testing.assert_allclose(model[0].estimator_.coef_, alone.coef_)
    assert has_fit_parameter(model[0], "sample_weight")
