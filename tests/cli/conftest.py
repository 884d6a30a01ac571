import json
import types

import pytest

from omdkit.cli import main


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert exit.value.code == code, err
        parsed = json.loads(out) if "--json" in arguments and out else None
        return types.SimpleNamespace(out=out, err=err, json=parsed)

    return run
