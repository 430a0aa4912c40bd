"""The kinds of label: classes, tags and numbers. A row holds a code for its label, which a `Target` explains."""
