"""How a setting reaches a command: in its arguments, as a list, or in its environment. No shell sees the text."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from ppltrees.base.errors import OracleError, listed
from ppltrees.scm.domain import ON_OFF, State
from ppltrees.studies.space import Space

# `${name}` is left alone, for a shell that the command itself may start.
PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")
# An argument that holds one of the first four is repeated for each item.
LISTS = ("@on", "@off", "@flags", "@pairs", "@commas", "@file")
# A shell sets these for itself, so a script would never see our value.
SET_BY_SHELLS = ("_", "IFS", "PWD", "OPTIND", "PPID", "UID", "EUID", "RANDOM", "SECONDS", "LINENO", "SHLVL", "PS1")
NEEDED_BY_PROGRAMS = ("PATH", "HOME")


class Passing:
    """Checks, before any run, that every input of the space can reach a command with these arguments.

    Lists hold the on/off inputs that have no `{name}` of their own. Inputs that no list holds are also variables.
    """

    def __init__(self, arguments: Sequence[str], space: Space) -> None:
        self.arguments, self.space = arguments, space
        used = {found[1] for argument in arguments for found in PLACEHOLDER.finditer(argument)}
        for name in sorted(used - space.by_name.keys()):
            _check_not_misspelt(name, space.names)
        self.lists = (used - space.by_name.keys()) & set(LISTS)
        unplaced = [name for name in space.names if name not in used]
        self._paired = unplaced if "@pairs" in self.lists else []
        switches = [name for name in unplaced if space.by_name[name].on_state is not None]
        self._listed = switches if self.lists - {"@pairs"} else []
        self._check_items()
        in_lists = {*self._paired, *self._listed}
        self.variables = _variables([name for name in space.names if name not in in_lists], used, space)

    def arguments_for(self, setting: Mapping[str, State], file: str) -> list[str]:
        """An argument that names an input which the setting leaves alone is left out."""
        on, off = self.items(setting, True), self.items(setting, False)
        flags = [_flag(name, self._is_on(name, setting)) for name in self._listed if name in setting]
        pairs = [f"{name}={as_text(setting[name])}" for name in self._paired if name in setting]
        lists = {"@on": on, "@off": off, "@flags": flags, "@pairs": pairs, "@commas": [",".join(on)], "@file": [file]}
        filled = []
        for argument in self.arguments:
            # Text and placeholders alternate. What takes a placeholder's place is never searched again.
            parts, spellings = PLACEHOLDER.split(argument), [""]
            for position, part in enumerate(parts):
                if position % 2 == 0:
                    texts = [part]
                elif part in self.space.by_name:
                    texts = [as_text(setting[part])] if part in setting else []
                else:
                    texts = lists.get(part, [f"{{{part}}}"])
                spellings = [start + text for start in spellings for text in texts]
            filled += spellings
        return filled

    def variables_for(self, setting: Mapping[str, State]) -> dict[str, str]:
        return {variable: as_text(setting[name]) for variable, name in self.variables.items() if name in setting}

    def items(self, setting: Mapping[str, State], on: bool) -> list[str]:
        return [name for name in self._listed if name in setting and self._is_on(name, setting) == on]

    @property
    def renamed(self) -> dict[str, str]:
        """The variable that a script should read, for each input whose own name a shell would drop."""
        return {name: variable for variable, name in self.variables.items() if variable != name}

    def _is_on(self, name: str, setting: Mapping[str, State]) -> bool:
        value = setting[name]
        return bool(value if isinstance(value, int) else ON_OFF.code(value, name))

    def _check_items(self) -> None:
        for placeholder, separator in (("@commas", ","), ("@file", "\n")):
            if placeholder in self.lists and (broken := [name for name in self._listed if separator in name]):
                raise OracleError(f"{{{placeholder}}} cannot hold {listed(broken)}, which has {separator!r} in it")
        if self.lists and not (self._listed or self._paired):
            raise OracleError(f"{{{min(self.lists)}}} in the command has no on/off input to list")


def as_text(value: object) -> str:
    return str(int(value)) if isinstance(value, bool) else str(value)


def _flag(name: str, on: bool) -> str:
    """As gcc and clang spell them. The opposite of `no-x` is `x`, and a name may be given with its `-f`."""
    stem = name.removeprefix("-f")
    if on:
        return f"-f{stem}"
    return f"-f{stem.removeprefix('no-')}" if stem.startswith("no-") else f"-fno-{stem}"


def _variables(names: Sequence[str], placed: set[str], space: Space) -> dict[str, str]:
    """Each environment variable, with its input. dash drops a name like `use-cache`, so it is also `use_cache`."""
    variables: dict[str, str] = {}
    for name in names:
        spelling = re.sub("^(?=[0-9])|[^A-Za-z0-9_]", "_", name)
        is_switch = space.by_name[name].on_state is not None
        if spelling in SET_BY_SHELLS or (spelling in NEEDED_BY_PROGRAMS and is_switch):
            trouble = "cannot be set as an environment variable"
        elif spelling != name and (spelling in space.by_name or spelling in variables):
            trouble = f"would share the environment variable {spelling} with {variables.get(spelling, spelling)!r}"
        else:
            variables |= {spelling: name} if "=" in name or "\0" in name else {name: name, spelling: name}
            continue
        if name not in placed:
            raise OracleError(f"the input {name!r} {trouble}; rename it, or pass it in an argument as {{{name}}}")
    return variables


def _check_not_misspelt(name: str, inputs: Sequence[str]) -> None:
    """Braces may be the command's own, as in awk's {print}, so only a near miss is refused."""
    if re.fullmatch("@[a-z]*", name) and name not in LISTS:
        raise OracleError(f"{{{name}}} is not a list; the lists are {', '.join(f'{{{each}}}' for each in LISTS)}")
    if re.fullmatch(r"\w[\w.-]*", name):
        spellings = {each.casefold(): each for each in inputs}
        for near in get_close_matches(name.casefold(), spellings, n=1, cutoff=0.8):
            raise OracleError(f"{{{name}}} in the command is not an input; did you mean {{{spellings[near]}}}?")
