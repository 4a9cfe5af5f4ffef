import sys

import pytest

import dvcray
from dvcray.cli.main import main


def test_windows_is_pointed_to_wsl_before_any_work(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(dvcray.InputError, match="WSL"):
            dvcray.caption("talk.mp4")
        with pytest.raises(SystemExit) as exited:
            main()
    assert exited.value.code == 2
    assert "wsl --install" in capsys.readouterr().err
