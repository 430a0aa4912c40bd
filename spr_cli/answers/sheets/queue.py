"""Telling a review queue, which holds the likeliest errors, from a random sample."""

from collections.abc import Collection

from spr_cli.core.errors import InputError

SUGGESTED, P_CLEAN = "suggested_label", "p_clean"
SCORE_TABLE_ONLY = ("selected", "status")  # lines drawn at random from the table of scores are a fair sample


def refuse_queue(name: str, columns: Collection[str]) -> None:
    """For a sheet without stamps. One that lacks either column is left to the tests of uniformity."""
    if SUGGESTED in columns and P_CLEAN in columns and not any(column in columns for column in SCORE_TABLE_ONLY):
        text = (
            "{sheet} has the columns suggested_label and p_clean, as a queue of spr review has. The likeliest errors "
            "prove nothing about the other rows: give them to spr select or spr export as {option.trusted}, and draw "
            "a random sample with spr audit draw. If it is a random sample, drop either column."
        )
        raise InputError.of("review_queue", text, sheet=name)
