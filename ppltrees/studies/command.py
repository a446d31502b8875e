"""A command as a trial."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

from ppltrees.base.errors import InputError, OracleError, unknown_name
from ppltrees.base.storage import PathLike
from ppltrees.scm.domain import ON_OFF, Domain
from ppltrees.studies.outcomes import names_a_pass
from ppltrees.studies.passing import PLACEHOLDER, Passing
from ppltrees.studies.printed import last_line, printed_number, printed_row
from ppltrees.studies.process import MOST_BYTES_UNTIMED, Finished, Process
from ppltrees.studies.space import Space

# The exit statuses of `git bisect run` and of shells. A shell reports death by a signal as 128 or more.
SKIPPED, CANNOT_START, CRASHED = 125, (126, 127), 128
MEASURES = ("status", "seconds", "number", "row")
LONGEST_QUOTE = 400
MOST_RENAMED_SHOWN = 4

# Not in the command itself, which must be fit to send to another process.
_running: dict[Process, Command] = {}
_starting = threading.Lock()


@dataclass(eq=False)
class Command:
    """Runs `arguments`, with no shell, for one setting.

    Each input is an environment variable, and takes the place of `{name}` in an argument. On/off inputs can go as a
    list instead: `{@on}` and `{@off}` give an argument for each, `{@flags}` gives -fNAME or -fno-NAME, `{@commas}`
    joins those that are on, and `{@file}` is a file with one of those on each line. `{@pairs}` gives name=value.

    With the `measure` "status", exit status 0 is a pass, and any other a failure, as is death by a signal. With
    "seconds" the outcome is the run time, with "number" the last one printed, or found by the regular expression
    `pattern`, and with "row" a printed JSON object or name=value pairs. A run that fails is then a skip.
    Exit status 125 is always a skip, and 126 and 127 are errors.

    After `timeout` seconds the run is killed, and `on_timeout` is "fail" or "skip". A timed run that fails so
    counts as having taken that long. Whatever a run leaves behind in its session is killed when it ends.
    """

    arguments: Sequence[PathLike]
    timeout: float | None = None
    on_timeout: str = "fail"
    show_output: bool = False
    _: KW_ONLY
    measure: str = "status"
    pattern: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.arguments, str) or not isinstance(self.arguments, Sequence) or not self.arguments:
            example = "['./test.sh', '{cache}']"
            raise InputError(f"a command is a list of arguments, as in {example}, not {self.arguments!r}")
        if self.timeout is not None and not (isinstance(self.timeout, Real) and self.timeout > 0):
            raise InputError(f"timeout must be a number of seconds above 0, not {self.timeout!r}")
        if self.on_timeout not in ("fail", "skip"):
            raise InputError(f"on_timeout is 'fail' or 'skip', not {self.on_timeout!r}")
        if self.pattern is not None and self.measure == "status":
            self.measure = "number"
        if self.measure not in MEASURES:
            raise unknown_name("measure", self.measure, MEASURES)
        if self.pattern is not None and self.measure != "number":
            raise InputError(f"a pattern finds a printed number, so it does not go with the measure {self.measure!r}")
        try:
            re.compile(self.pattern or "")
        except (re.error, TypeError) as error:
            raise InputError(f"the pattern {self.pattern!r} is not a regular expression: {error}") from error
        self.last_failure = ""
        self._texts = [str(each) for each in self.arguments]
        self._tally: Counter[str] = Counter()
        self._passing: Passing | None = None
        self._one_is_a_pass, self._stops = False, 0

    def __call__(self, setting: Mapping[str, Any]) -> Any:
        passing, stops = self._passing_for(setting), self._stops
        with ExitStack() as stack:
            file = ""
            if "@file" in passing.lists:
                lines = stack.enter_context(tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt"))
                lines.writelines(f"{item}\n" for item in passing.items(setting, True))
                lines.flush()
                file = lines.name
            arguments = passing.arguments_for(setting, file)
            inherited = {name: value for name, value in os.environ.items() if name not in passing.variables}
            finished = self._run(arguments, inherited | passing.variables_for(setting), stops)
        try:
            return self._outcome(finished)
        except InputError as error:
            raise OracleError(f"{_cut(shlex.join(arguments))}: {error}") from None

    def line(self, setting: Mapping[str, Any]) -> str:
        """The run of this setting, as a line to paste into a POSIX shell."""
        passing, file = self._passing_for(setting), "\0"
        variables = {
            name: value for name, value in passing.variables_for(setting).items() if name not in passing.renamed
        }
        words = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        for argument in passing.arguments_for(setting, file):
            pieces = [shlex.quote(piece) if piece else "" for piece in argument.split(file)]
            words.append('"$list"'.join(pieces) or "''")
        if "@file" not in passing.lists:
            return " ".join(words)
        items = passing.items(setting, True)
        writing = shlex.join(["printf", r"%s\n", *items]) if items else ":"
        return f'list=$(mktemp) && {writing} > "$list" && {" ".join(words)}'

    def prepare(self, space: Space, outcome: str = "failed") -> None:
        """Refuse now what would spoil every run. An outcome with a name like `passed` is 1 when the command passes."""
        self._passing, self._one_is_a_pass = Passing(self._texts, space), names_a_pass(outcome)
        self._tally.clear()
        program = self._texts[0]
        if not PLACEHOLDER.search(program) and "PATH" not in space.by_name and shutil.which(program) is None:
            raise OracleError(f"{program} could not start: {_why(program, 'it was not found')}")

    @property
    def identity(self) -> list[str]:
        """What must be the same for two commands' results to go in one journal."""
        return self._texts if self.measure == "status" else [*self._texts, self.measure, self.pattern or ""]

    @property
    def timeouts(self) -> int:
        return self._tally["timeout"]

    @property
    def crashes(self) -> int:
        return self._tally["crash"]

    def notes(self) -> list[str]:
        """The names under which inputs were passed, and the mishaps among the runs made in this process."""
        failed = "failures" if self.measure == "status" else "skips"
        timed_out = "the time-out" if self.measure == "seconds" else failed
        mishaps = {
            "crash": f"crashed, and count as {failed}",
            "failure": "failed, and count as skips",
            "timeout": f"timed out, and count as {'skips' if self.on_timeout == 'skip' else timed_out}",
        }
        notes = [f"Runs that {words}: {self._tally[kind]:,}." for kind, words in mishaps.items() if self._tally[kind]]
        if self._passing is not None and (renamed := list(self._passing.renamed.items())):
            shown = ", ".join(f"{name} as ${variable}" for name, variable in renamed[:MOST_RENAMED_SHOWN])
            notes.append(f"A script reads {shown}{', and so on' * (len(renamed) > MOST_RENAMED_SHOWN)}.")
        return notes

    def stop(self) -> None:
        """Kill the runs that other threads are making. They raise, and give no outcome."""
        with _starting:
            self._stops += 1
            for process, command in _running.items():
                if command is self:
                    process.kill("stop")

    def _passing_for(self, setting: Mapping[str, Any]) -> Passing:
        """Outside a study nothing says what the inputs are, so those at 0 or 1 are taken to be on or off."""
        prepared = self._passing
        if prepared is not None and setting.keys() <= prepared.space.by_name.keys():
            return prepared
        domains = tuple(ON_OFF if value in (0, 1) else Domain((str(value),)) for value in setting.values())
        return Passing(self._texts, Space(tuple(setting), domains))

    def _run(self, arguments: list[str], environment: Mapping[str, str], stops: int) -> Finished:
        with _starting:
            if self._stops != stops:
                raise OracleError("the command was stopped")
            try:
                process = Process(arguments, environment, self.timeout, self.show_output)
            except (OSError, ValueError, IndexError) as error:
                program, reason = self._texts[0], getattr(error, "strerror", None) or str(error)
                raise OracleError(f"{program} could not start: {_why(program, reason)}") from error
            _running[process] = self
        try:
            finished = process.finish()
        finally:
            with _starting:
                del _running[process]
        if finished.cut_short == "stop":
            raise OracleError("the command was stopped")
        return finished

    def _outcome(self, run: Finished) -> Any:
        said = _cut(last_line(run.err) or last_line(run.out))
        if run.cut_short == "flood":
            raise InputError(f"it printed over {MOST_BYTES_UNTIMED >> 30} GiB and was killed; give it a time-out")
        if run.status in CANNOT_START:
            raise InputError(f"it could not start: exit status {run.status}{said and ': '}{said}")
        if run.status == SKIPPED:
            return None
        timed_out, crashed = run.cut_short == "timeout", run.status < 0 or run.status >= CRASHED
        if run.status and (crashed or self.measure != "status"):
            with _starting:
                self._tally["timeout" if timed_out else "crash" if crashed else "failure"] += 1
        if timed_out and run.status and self.on_timeout == "skip":
            return None
        if run.status:
            self.last_failure = said
        if self.measure == "status":
            return int((run.status != 0) != self._one_is_a_pass)
        if self.measure == "seconds":
            return run.seconds if timed_out or not run.status else None
        if run.status:
            return None
        return printed_row(run.out) if self.measure == "row" else printed_number(run.out, run.err, self.pattern)


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}..."


def _why(program: str, reason: str) -> str:
    if "too long" in reason:
        return f"{reason}; pass the inputs in a file, with {{@file}}"
    if os.path.isfile(program):
        return "it must be executable, begin with a #! line and be named with its folder, as in ./name"
    return f"{reason}; there is no shell, so give each argument apart" if " " in program else reason
