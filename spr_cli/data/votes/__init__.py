"""Several annotators' labels: from wide or long tables to the votes of each row."""
