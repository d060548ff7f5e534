"""Gathering all that a file leaves open, and putting the answers into the options."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from magmapper.errors import InputError
from magmapper.files.tables.options import OptionNeeded, Question, ReadOptions, amended

Result = TypeVar("Result")
LISTS = ("columns", "fixed_mm")
"""Options to which each answer adds."""
_TRIAL_ROLES = ("Bz", "x", "y", "z", "Bx", "By")
_OF_ANY_ROLES = ("skip_bad_rows", "clock", "date_order", "time_unit")
"""Questions that stand whichever columns hold the positions and the field."""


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
    for _ in fields(ReadOptions):
        if trial == (trial := ReadOptions.of(answered(trial.keywords(), _trial_answers(latest)))):
            break
        try:
            read(trial)
        except OptionNeeded as needed:
            asked = {question.option for question in questions}
            has_trial_roles = any(question.subject for question in questions)
            latest = needed.questions
            questions += [
                _as_own(one, needed, first, trial.columns != options.columns)
                for one in latest
                if one.option not in asked and (one.option in _OF_ANY_ROLES or not has_trial_roles)
            ]
            shown = shown if shown.preview.ranges else needed
            continue
        except InputError:
            pass  # the trial answer may be to blame
        break
    part = (
        trial.sheet if trial.sheet != options.sheet else trial.lines if trial.lines != options.lines else None
    )
    notes = (
        [f"The first rows and the other questions are those of {part}."]
        if part and shown is not first
        else []
    )
    raise OptionNeeded(first.path, questions, shown.preview, [*notes, *shown.notes]) from None


def _trial_answers(questions: Iterable[Question]) -> Iterator[tuple[Question, Any]]:
    free = list(_TRIAL_ROLES)
    for one in (question for question in questions if not question.is_optional):
        if one.subject:
            titles = {title: answer for answer, title in one.choice_titles.items()}
            role = next((role for role in free if role in titles), "-")
            free = [other for other in free if other != role]
            yield one, titles[role]
        elif one.choices or one.gap is True or one.form:
            yield one, one.choices[0] if one.choices else one.gap is True or one.form.replace("?", "0")


def _as_own(
    question: Question, needed: OptionNeeded, first: OptionNeeded, has_trial_columns: bool
) -> Question:
    text = question.text if needed.path == first.path else f"in {needed.path}, {question.text}"
    remedies = tuple(one for one in question.remedies if not (has_trial_columns and "columns" in one))
    return replace(question, text=text, remedies=remedies)
