"""`CleanClassifier`. Importing this module loads scikit-learn."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import _safe_indexing, get_tags, indexable  # all three are in its public reference
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from spr_cli.api.options import Data as Array
from spr_cli.api.select import Selection, select
from spr_cli.core.errors import InputError, NothingSelected, SprWarning
from spr_cli.core.labels import Labels
from spr_cli.core.messages import Message
from spr_cli.core.runtime.limits import available_cores
from spr_cli.data.frames import is_frame

FALLBACKS = ("warn", "raise")


def _offers(method: str) -> Callable[["CleanClassifier"], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class CleanClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that selects rows as `select` does, then fits `estimator` to them.

    Args:
        estimator: any scikit-learn classifier. A clone of it is fitted.
        q: the ceiling on the estimated share of wrong labels among the selected rows.
        if_none_selected: what to do when no row is selected, of one class or at all. "warn" trains on all the rows of
            those classes, for which q does not hold, and gives a `SprWarning`. "raise" raises `NothingSelected`.
        min_confidence, assume, per_class, seed, jobs, memory: as for `select`. As in scikit-learn, -1 jobs is all.

    Attributes:
        estimator_: the fitted clone.
        selection_: the `Selection`, or None if nothing could be selected.
        trained_on_: a mask of the rows that `estimator_` was fitted to.
        unfiltered_classes_: the classes whose rows were all used, since none was selected. Normally empty.
    """

    def __init__(
        self,
        estimator: Any,
        q: float = 0.1,
        *,
        if_none_selected: Literal["warn", "raise"] = "warn",
        min_confidence: float | None = None,
        assume: Literal["hard-rows", "class-noise"] | None = None,
        per_class: bool | None = None,
        seed: int = 0,
        jobs: int | None = None,
        memory: int | None = None,
    ) -> None:
        self.estimator, self.q, self.if_none_selected = estimator, q, if_none_selected
        self.min_confidence, self.assume, self.per_class = min_confidence, assume, per_class
        self.seed, self.jobs, self.memory = seed, jobs, memory

    def fit(self, X: Array, y: Array, sample_weight: Array = None, **fit_params: Any) -> Self:
        """The weights and `fit_params` go to the estimator. Those with a value for each row lose the same rows."""
        if sample_weight is not None:
            fit_params["sample_weight"] = sample_weight
        if get_config()["enable_metadata_routing"]:
            fit_params = process_routing(self, "fit", **fit_params).estimator.fit
        if self.if_none_selected not in FALLBACKS:
            text = "{option.if_none_selected} must be warn or raise, not {value!r}."
            raise InputError.of("bad_option", text, value=self.if_none_selected)
        if is_frame(X):  # it stays one, with its categories and gaps, and for estimators that pick columns by name
            features, labels = validate_data(self, X, y, skip_check_array=True)[0], column_or_1d(y, warn=True)
        else:
            features, labels = validate_data(self, X, y, accept_sparse="csr", ensure_min_samples=2)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        selection, reason = self._select(features, labels)
        selected = np.zeros(len(codes), bool) if selection is None else selection.selected
        unfiltered = np.bincount(codes[selected], minlength=len(classes)) == 0
        if unfiltered.any():
            self._report(Labels(codes, tuple(map(str, classes))), np.flatnonzero(unfiltered), reason)
        trained_on = selected | unfiltered[codes]

        def kept(values: Any) -> Any:
            shape = getattr(values, "shape", (len(values),) if isinstance(values, list | tuple) else ())
            return _safe_indexing(indexable(values)[0], trained_on) if shape[:1] == codes.shape else values

        params = {name: kept(values) for name, values in fit_params.items()}
        self.estimator_ = clone(self.estimator).fit(kept(features), labels[trained_on], **params)
        self.classes_, self.unfiltered_classes_ = classes, classes[unfiltered]
        self.selection_, self.trained_on_ = selection, trained_on
        return self

    def _select(self, features: Array, labels: Array) -> tuple[Selection | None, Message | None]:
        names = ("q", "min_confidence", "assume", "per_class", "seed", "memory")
        jobs = max(available_cores() + 1 + self.jobs, 1) if self.jobs and self.jobs < 0 else self.jobs
        try:
            # To scikit-learn, -1 is a class like any other.
            return select(
                features, labels, unlabelled=[], jobs=jobs, **{name: getattr(self, name) for name in names}
            ), None
        except NothingSelected as refusal:
            if self.if_none_selected == "raise":
                raise
            return None, refusal.message

    def _report(self, labels: Labels, unfiltered: Array, reason: Message | None) -> None:
        classes = labels.mention(unfiltered)
        if self.if_none_selected == "raise":
            text = (
                "No row of these classes was selected: {classes}. Leave them out, label more of them, "
                "or train on all their rows with {option.if_none_selected:warn}."
            )
            raise NothingSelected.of("unfiltered_classes", text, classes=classes)
        if reason:
            text = "Nothing was selected, so the estimator is fitted to all rows, and q does not hold. {reason}"
            warning = Message("unfiltered", text, reason=reason)
        else:
            text = "No row of these classes was selected, so all their rows are used, and q may not hold: {classes}."
            warning = Message("unfiltered_classes", text, classes=classes)
        warnings.warn(SprWarning(warning), stacklevel=3)

    def _call(self, method: str, X: Array) -> Any:
        check_is_fitted(self, "estimator_")
        features = validate_data(self, X, accept_sparse="csr", reset=False, skip_check_array=is_frame(X))
        return getattr(self.estimator_, method)(features)

    def predict(self, X: Array) -> Any:
        return self._call("predict", X)

    @available_if(_offers("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Array) -> Any:
        return self._call("predict_proba", X)

    @available_if(_offers("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Array) -> Any:
        return self._call("predict_log_proba", X)

    @available_if(_offers("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Array) -> Any:
        return self._call("decision_function", X)

    def get_metadata_routing(self) -> Any:
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        return MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=to_fit)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.positive_only = inner.input_tags.positive_only
        if inner.classifier_tags:
            tags.classifier_tags = replace(inner.classifier_tags, multi_label=False)
        return tags
