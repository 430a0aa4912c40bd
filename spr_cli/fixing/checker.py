"""A program or a function that answers in the place of a person."""

import json
import os
import shlex
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from spr_cli.answers.sheets.marking import classes_of
from spr_cli.answers.sheets.spelling import key
from spr_cli.core.errors import InputError
from spr_cli.core.labels import NO_CLASS, NO_CLASS_ANSWER, UNLABELLED
from spr_cli.core.runtime.passes import Progress
from spr_cli.core.text import shorten
from spr_cli.data.labels.values import as_text
from spr_cli.fixing.sitting import Question, Sitting

Ask = Callable[[list[dict[str, Any]]], Iterable[object]]
ANSWERS = {"classes": "one of the classes", "tags": "some of the tags joined by |", "numbers": "a number"}


@dataclass
class Checker:
    answer: Ask | str
    sitting: Sitting
    log: str  # its name, for messages
    progress: Progress
    ahead: int = 0

    def ask(self, questions: Sequence[Question], total: int) -> None:
        self.progress("Asking", self.sitting.asked - len(questions), total)
        given = self.sitting.history.given
        classes = classes_of(given)
        items = [
            {
                "row": each.row,
                "id": None if given.ids is None else str(given.ids[each.row]),
                "label": given.names[given.codes[each.row]],
                "classes": classes.choices,
                "shown": {column.name: column.cells[0] for column in each.shown},
            }
            for each in questions
        ]
        answers = self._run(self.answer, items) if isinstance(self.answer, str) else self._call(self.answer, items)
        if len(answers) != len(items):
            raise self._failure(
                f"gave {len(answers):,} answers to {len(items):,} questions; give one for each, in order"
            )
        meanings = classes.read(answers) | {"": [UNLABELLED]}
        meant = [meanings[each] or [NO_CLASS] * (key(each) == NO_CLASS_ANSWER) for each in answers]
        clear = next((place for place, codes in enumerate(meant) if len(codes) != 1), len(meant))
        self.sitting.record((each.row, codes[0]) for each, codes in zip(questions[:clear], meant, strict=False))
        if clear < len(meant):
            fault = f"answered {shorten(answers[clear], 60)!r} for row {questions[clear].row}"
            raise self._failure(f"{fault}; give {ANSWERS[given.target.kind]}, {NO_CLASS_ANSWER}, or nothing to pass")

    def wait(self, unanswered: int) -> bool:
        return True

    def _run(self, command: str, items: list[dict[str, Any]]) -> list[str]:
        lines = "".join(f"{json.dumps(item)}\n" for item in items).encode()
        try:
            words = command if os.name == "nt" else shlex.split(command) or [""]
            done = subprocess.run(words, input=lines, stdout=subprocess.PIPE, check=False)
            if done.returncode:
                raise self._failure(f"failed with exit status {done.returncode}")
            printed = done.stdout.decode("utf-8-sig")
        except UnicodeError:
            raise self._failure("printed something other than UTF-8") from None
        except (OSError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise self._failure(f"could not be started ({getattr(error, 'strerror', error)})") from error
        return [line.strip() for line in printed.removesuffix("\n").split("\n")] if printed else []

    def _call(self, function: Ask, items: list[dict[str, Any]]) -> list[str]:
        try:
            return [as_text(answer).strip() for answer in function(items)]
        except Exception as error:
            raise self._failure(
                f"gets a list of questions and gives a list of answers, but raised {error!r}"
            ) from error

    def _failure(self, fault: str) -> InputError:
        text = "{option.ask} {fault}. The answers so far are in {log}, and a run with that log goes on from there."
        return InputError.of("checker_failed", text, fault=fault, log=self.log)
