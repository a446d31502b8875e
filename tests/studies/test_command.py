import os
import subprocess
import threading

import pytest

import ppltrees as pt
from ppltrees.studies import process
from ppltrees.studies.space import Space
from tests.studies.processes import eventually, has_ended


def shell(script, *arguments, **options):
    return pt.Command(["sh", "-c", script, "sh", *arguments], **options)


@pytest.mark.parametrize(("status", "outcome"), [(0, 0), (1, 1), (124, 1), (125, None), (139, 1), (255, 1)])
def test_exit_statuses(status, outcome):
    assert shell(f"exit {status}")({"a": 1}) is outcome


@pytest.mark.parametrize("ending", ["kill -KILL $$", "exit 128", "exit 134", "exit 255"])
def test_a_crash_is_a_failure_and_is_counted(ending):
    command = shell(f"echo last words; {ending}")
    assert command({"a": 1}) == 1
    assert command.notes() == ["Runs that crashed, and count as failures: 1."]
    assert command.last_failure == "last words"


@pytest.mark.parametrize(
    "arguments", [["./no-such-program"], ["sh", "-c", "exit 126"], ["sh", "-c", "no-such-program"], ["/"]]
)
def test_a_command_that_cannot_start_is_an_error(arguments):
    with pytest.raises(pt.OracleError, match="could not start"):
        pt.Command(arguments)({"a": 1})


def test_settings_arrive_as_variables_and_arguments_with_no_shell(tmp_path):
    seen = tmp_path / "seen"
    shell('echo "${a} $b $2 $3 $4" > "$1"', seen, "--use={use cache}", "{print}", "$(exit); *")(
        {"a": 1, "b": 0, "use cache": 1}
    )
    assert seen.read_text() == "1 0 --use=1 {print} $(exit); *\n"


def test_mistakes_are_named():
    with pytest.raises(pt.OracleError, match="did you mean {cache}"):
        shell("exit 0", "{cahce}")({"cache": 1})
    with pytest.raises(pt.OracleError, match="'PATH' cannot be set"):
        shell("exit 0")({"PATH": 1})
    with pytest.raises(pt.InputError, match="list of arguments"):
        pt.Command("./test.sh --fast")


@pytest.mark.parametrize(("on_timeout", "outcome"), [("fail", 1), ("skip", None)])
def test_a_time_out_kills_all_that_the_command_started(tmp_path, on_timeout, outcome):
    command = shell('sleep 600 & echo $! > "$1"; wait', tmp_path / "pid", timeout=0.5, on_timeout=on_timeout)
    assert command({"a": 1}) is outcome
    assert command.timeouts == 1
    eventually(lambda: has_ended(int((tmp_path / "pid").read_text())))


def test_a_stopped_run_is_not_a_failure(tmp_path):
    command = shell('touch "$1"; sleep 600', tmp_path / "started")
    threading.Thread(target=lambda: (eventually((tmp_path / "started").exists), command.stop())).start()
    with pytest.raises(pt.OracleError, match="stopped"):
        command({"a": 1})


@pytest.mark.parametrize("child", ["sleep 600", "timeout 600 sleep 600"])
def test_a_child_that_is_left_running_is_killed(tmp_path, child):
    assert shell(f'{child} & echo $! > "$1"; sleep 0.1', tmp_path / "pid")({"a": 1}) == 0
    eventually(lambda: has_ended(int((tmp_path / "pid").read_text())))


def test_endless_output_is_neither_kept_nor_waited_for(monkeypatch):
    command = shell("ulimit -f 1; yes", timeout=0.3)
    assert (command({"a": 1}), command.timeouts, command.last_failure) == (1, 1, "y")
    monkeypatch.setattr(process, "MOST_BYTES_UNTIMED", 2**22)
    with pytest.raises(pt.OracleError, match="give it a time-out"):
        pt.Command(["yes"])({"a": 1})


def test_a_name_that_a_shell_would_drop_arrives_under_one_that_is_shown():
    command = shell('exit "$use_cache$_2nd_try"')
    command.prepare(Space.of(["use-cache", "2nd.try"]))
    assert [command({"use-cache": on, "2nd.try": 0}) for on in (0, 1)] == [0, 1]
    assert command.notes() == ["A script reads use-cache as $use_cache, 2nd.try as $_2nd_try."]


@pytest.mark.parametrize("inputs", [["a-b", "a_b"], ["a-b", "a.b"], ["IFS"], ["HOME"]])
def test_an_input_that_cannot_be_a_variable_needs_an_argument(inputs):
    with pytest.raises(pt.OracleError, match="pass it in an argument"):
        shell("exit 0").prepare(Space.of(inputs))
    shell("exit 0", *(f"{{{name}}}" for name in inputs)).prepare(Space.of(inputs))


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("{@on}", ["gcse", "a b; $(c) {O}"]),
        ("--skip={@off}", ["--skip=dse", "--skip=no-signed-zeros"]),
        ("{@flags}", ["-fgcse", "-fno-dse", "-fsigned-zeros", "-fa b; $(c) {O}"]),
        ("--with={@commas}", ["--with=gcse,a b; $(c) {O}"]),
        ("{@pairs}", ["gcse=1", "dse=0", "no-signed-zeros=0", "a b; $(c) {O}=1"]),
        ("{@file}", ["gcse", "a b; $(c) {O}"]),
    ],
)
def test_lists_arrive_as_written_and_so_does_the_line_to_paste(tmp_path, argument, expected):
    setting = {"gcse": 1, "dse": 0, "no-signed-zeros": 0, "a b; $(c) {O}": 1, "O": 1}
    listing = 'echo "$2"; cat "$3"' if "file" in argument else 'shift; printf "%s\\n" "$@"'
    command = shell(f'exec > "$1"; {listing}', seen := tmp_path / "seen", "-O{O}", argument)
    command(setting)
    assert seen.read_text().splitlines() == ["-O1", *expected]
    seen.unlink()
    subprocess.run(["sh", "-c", command.line(setting)], check=True, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert seen.read_text().splitlines() == ["-O1", *expected]


def test_the_line_to_paste_sets_the_variables():
    assert pt.Command(["./run"]).line({"use-cache": True, "heap": "2 GB"}) == "use_cache=1 heap='2 GB' ./run"


@pytest.mark.parametrize(
    ("script", "options", "number"),
    [
        ("echo 3; echo 'x264 v1.2.3 took 1.5e-2s.'", {"measure": "number"}, 0.015),
        ("echo 'score: -7 of 9' >&2", {"pattern": r"score: (\S+)"}, -7),
        ("echo 3; exit 1", {"measure": "number"}, None),
        ("exit 1", {"measure": "seconds"}, None),
    ],
)
def test_measurements(script, options, number):
    assert shell(script, **options)({"a": 1}) == number


def test_run_time_stops_at_the_time_out():
    assert 0.05 < shell("sleep 0.05", measure="seconds")({"a": 1}) < 30
    assert 0.1 <= shell("sleep 600", measure="seconds", timeout=0.1)({"a": 1}) < 30


@pytest.mark.parametrize("line", ["done", "1,234", "12 ms on 4 threads"])
def test_a_doubtful_number_is_not_guessed(line):
    with pytest.raises(pt.OracleError, match="numbers; print one, or give a pattern"):
        shell(f"echo {line}", measure="number")({"a": 1})


def test_an_outcome_called_passed_is_one_for_a_pass():
    command = shell("exit 0")
    command.prepare(Space.of(["a"]), "passed")
    assert command({"a": 1}) == 1
