"""Opening everything that `spr cv` reads."""

from dataclasses import dataclass

from spr_cli.cli.session import Session
from spr_cli.errors import InputError
from spr_cli.rows import Rows
from spr_cli.sources import Dataset, open_features, read_groups
from spr_cli.sources.address import parse_address
from spr_cli.sources.validation_inputs import group_codes, in_classes_of, with_embeddings
from spr_cli.validation.nested import HeldOut
from spr_cli.validation.problem import Problem


@dataclass(frozen=True)
class Sources:
    """As the user wrote them."""

    features: list[str]
    labels: str | None
    versus: list[str]
    groups: str | None
    truth: str | None
    test: list[str]
    test_labels: str | None
    unlabelled: list[str] | None
    skip_bad_rows: bool

    def __post_init__(self) -> None:
        if self.test and len(self.test) != 1 + len(self.versus):
            raise InputError(
                f"There are {1 + len(self.versus)} embeddings and {len(self.test)} --test; "
                "give one --test for each embedding, in the same order, or use --nested."
            )
        if self.test_labels and not self.test:
            raise InputError("--test-labels needs --test, the features of the test rows.")

    def read(self, session: Session) -> tuple[Dataset, Problem, HeldOut | None]:
        session.protect(*self.versus, *self.test, self.groups, self.truth, self.test_labels)
        dataset, embeddings = self._open(self.features, self.labels, self.versus, session)
        named = None if self.groups is None else read_groups(self.groups, dataset, session.warn)
        groups = None if named is None else group_codes(named)[dataset.index]
        truth = session.truth(self.truth, dataset, self.unlabelled)
        held_out = None
        if self.test:
            # A name such as :species serves the test file too.
            shared = self.labels if self.labels and not parse_address(self.labels).file else None
            test, test_embeddings = self._open(self.test[:1], self.test_labels or shared, self.test[1:], session)
            held_out = HeldOut(test_embeddings, in_classes_of(dataset, test))
        return dataset, Problem.of(embeddings, dataset.labels, groups, truth, session.runner), held_out

    def _open(
        self, shards: list[str], labels: str | None, others: list[str], session: Session
    ) -> tuple[Dataset, dict[str, Rows]]:
        names = [shards[0] + f" and {len(shards) - 1:,} more" * (len(shards) > 1), *others]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{repeated[0]} is given twice; give each embedding once.")
        dataset = session.open(shards, labels, self.unlabelled, self.skip_bad_rows)
        stored = []
        for source in others:
            in_each_shard = not parse_address(source).file
            parts = [parse_address(shard).file + source for shard in shards] if in_each_shard else [source]
            stored.append((source, session.watch(open_features(parts, rows=dataset.stored_rows)).whole))
        dataset, embeddings = with_embeddings(dataset, stored, self.skip_bad_rows, session.runner)
        session.warn(*dataset.warnings)
        return dataset, dict(zip(names, embeddings, strict=True))
