"""One label a row from several annotators' votes and the features. docs/method.md explains the model."""
