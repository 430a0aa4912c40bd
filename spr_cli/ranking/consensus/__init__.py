"""One label a row from several annotators' votes and the features. docs/votes.md explains the model."""
