"""Gathering all that a file leaves open, and putting the answers into the options."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from magmapper.errors import InputError
from magmapper.files.tables.options import OptionNeeded, Question, ReadOptions, amended

Result = TypeVar("Result")
LISTS = ("columns", "fixed_mm")
"""Options to which each answer adds."""


def answered(options: Mapping[str, Any], answers: Iterable[tuple[Question, Any]]) -> dict[str, Any]:
    """The keywords of `read`, with the answers to one round of questions."""
    new: dict[str, Any] = {}
    for question, answer in answers:
        is_added = question.option in LISTS and question.option in new
        new[question.option] = f"{new[question.option]},{answer}" if is_added else answer
    return {**options, **{n: amended(options.get(n), one) if n in LISTS else one for n, one in new.items()}}


def asking_all(read: Callable[[ReadOptions], Result], options: ReadOptions) -> Result:
    """One question may hide the next, as the decimal mark hides the units. Trial answers bring those out.

    Nothing that is read under a trial answer is ever returned.
    """
    try:
        return read(options)
    except OptionNeeded as needed:
        first = needed
    questions, latest, shown, trial = list(first.questions), first.questions, first, options
    while (answers := _trial_answers(latest)) and trial != (
        trial := ReadOptions.of(answered(trial.keywords(), answers))
    ):
        try:
            read(trial)
        except OptionNeeded as needed:
            asked = {question.option for question in questions}
            latest = tuple(one for one in needed.questions if one.option not in asked)
            questions += [_as_own(one, needed, first, trial.columns != options.columns) for one in latest]
            shown = shown if shown.preview.ranges else needed
            continue
        except InputError:
            pass  # the trial answer may be to blame
        break
    raise OptionNeeded(first.path, questions, shown.preview, shown.notes) from None


def _trial_answers(questions: Iterable[Question]) -> list[tuple[Question, Any]]:
    needed = [question for question in questions if not question.is_optional]
    if any(one.subject or (one.option == "columns" and not one.choices) for one in needed):
        return []  # no trial can say what the columns hold
    return [
        (one, one.choices[0] if one.choices else one.gap is True or str(one.gap).replace("?", "0"))
        for one in needed
    ]


def _as_own(
    question: Question, needed: OptionNeeded, first: OptionNeeded, has_trial_columns: bool
) -> Question:
    text = question.text if needed.path == first.path else f"in {needed.path}, {question.text}"
    remedies = tuple(one for one in question.remedies if not (has_trial_columns and "columns" in one))
    return replace(question, text=text, remedies=remedies)
