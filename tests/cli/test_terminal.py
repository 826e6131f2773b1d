from mrcjax.cli import terminal
from mrcjax.progress import Update


def test_the_time_left_forgets_a_long_pause(monkeypatch, capsys):
    shown = terminal.Terminal()
    for done in range(1, 401):
        # One unit a second, but for an hour's sleep after the tenth.
        now = done + 3600 * (done > 10)
        monkeypatch.setattr(terminal.time, "monotonic", lambda now=now: now)
        if done == 400:
            capsys.readouterr()
            monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", 0)
        shown.progress(Update("Training", done, 1000))
    assert capsys.readouterr().err == "Training: 40%, 0:10:00 left\n"
