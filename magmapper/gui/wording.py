"""The library's messages name command-line options. Here they name what the window offers instead."""

import re

_PHRASES = {
    r"[ ;]*[Cc]arry on with --resume\.?": "",
    r"with --resume": "with Continue",
    r" with -o\b": "",
    r"(?:Run|See) +`?magmapper calibrate (\w+)(?:[^`\n]*`| [^\n]*$)": r"Calibrate the \1 on the Rig page",
    r"or --holdout interior": "or hold out the interior",
    r"Use --region": "Set a region in the reading options",
    r"--([a-z][a-z-]*)=": r"\1 ",
    r"say with at_mm or --at-mm": "say",
}
_OPTION = re.compile(r"(?<![\w/\\-])--([a-z][a-zA-Z-]*)")


def option_title(name: str) -> str:
    return name.replace("_", " ").replace("-", " ").capitalize()


def for_window(text: str) -> str:
    for pattern, phrase in _PHRASES.items():
        text = re.sub(pattern, phrase, text)
    return _OPTION.sub(lambda match: f"“{option_title(match[1].removesuffix('-mm'))}”", text)
