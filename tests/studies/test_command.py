import threading
import time
from pathlib import Path

import pytest

import ppltrees as pt


def shell(script, *arguments, **options):
    return pt.Command(["sh", "-c", script, "sh", *arguments], **options)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize(("status", "outcome"), [(0, 0), (1, 1), (124, 1), (125, None), (139, 1), (255, 1)])
def test_exit_statuses(status, outcome):
    assert shell(f"exit {status}")({"a": 1}) is outcome


def test_a_crash_is_a_failure_and_is_counted():
    command = shell("echo last words; kill -KILL $$")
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
