"""Telling a review queue, which holds the likeliest errors, from a random sample."""

from collections.abc import Collection

from spr_cli.errors import InputError

SUGGESTED, P_CLEAN = "suggested_label", "p_clean"
SCORE_TABLE_ONLY = ("selected", "status")  # lines drawn at random from the table of scores are a fair sample


def refuse_queue(name: str, columns: Collection[str]) -> None:
    """For a sheet without stamps. Any sheet that has lost these columns is left to the tests of uniformity."""
    found = [column for column in (SUGGESTED, P_CLEAN) if column in columns]
    if found and not any(column in columns for column in SCORE_TABLE_ONLY):
        text = (
            "{sheet} has a {column} column, so it is a queue of spr review: the likeliest errors, which prove nothing "
            "about the other rows. Give it to spr select or spr export as {option.trusted}, and draw a random sample "
            "with spr audit draw."
        )
        raise InputError.of("review_queue", text, sheet=name, column=found[0])
