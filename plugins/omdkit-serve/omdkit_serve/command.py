"""`omdkit serve`, from a folder to an open port; and `omdkit snapshots`, for a stopped one."""

import gc
import json
import math
import os
import signal
import socket
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from omdkit.errors import FileError, SpecError
from omdkit_serve.guard import TOKEN, is_loopback
from omdkit_serve.limits import Refusal
from omdkit_serve.origin import Origin

Result = TypeVar("Result")
_POSITIVE = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--preset", metavar="NAME", help="A preset. Default: live.")
@click.option("--spec", metavar="FILE", help="A YAML spec.")
@click.option("--resume", metavar="MODEL", help="A saved model.")
@click.option(
    "--task",
    type=click.Choice(["binary", "multiclass", "regression"]),
    help="Default: from the model, or the first labels.",
)
@click.option("--interval", metavar="LEVEL", type=float, help="Give intervals, as at 0.9.")
@click.option("--threshold", metavar="P", type=float, help="Predict positive from here on.")
@click.option("--bandit", is_flag=True, help="Serve a bandit, at /choose and /reward.")
@click.option("--rewards", metavar="LOW HIGH", type=(float, float), help="Default: 0 1.")
@click.option("--wait", metavar="SECONDS", type=_POSITIVE, help="For a reward. Default: 600.")
@click.option("--default-reward", type=float, help="Given after that wait. Default: the least.")
@click.option("--host", default="127.0.0.1", help=f"Any but loopback needs {TOKEN}.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="Default: 8000.")
@click.option("--keep-hours", default=168.0, type=_POSITIVE, help="Ids last so long. Default: 168.")
@click.option("--max-gb", default=20.0, type=_POSITIVE, help="Room for ids. Default: 20.")
def serve(
    folder: Path,
    preset: str | None,
    spec: str | None,
    resume: str | None,
    task: str | None,
    interval: float | None,
    threshold: float | None,
    bandit: bool,
    rewards: tuple[float, float] | None,
    wait: float | None,
    default_reward: float | None,
    host: str,
    port: int,
    keep_hours: float,
    max_gb: float,
) -> None:
    """Predict and learn over HTTP. FOLDER keeps all that was acknowledged, across restarts."""
    import uvicorn

    from omdkit_serve.app import make_app
    from omdkit_serve.opening import open_folder
    from omdkit_serve.timeouts import Timeouts

    if sum(flag is not None for flag in (preset, spec, resume)) > 1:
        raise SpecError("choose one of --spec, --preset and --resume")
    token = os.fsencode(os.environ.get(TOKEN, "").strip()) or None
    if not (token or is_loopback(host)):
        raise SpecError(f"--host {host!r} is not loopback, so set {TOKEN} to a long secret")
    if bandit and (task, interval, threshold) != (None,) * 3:
        raise SpecError("a bandit has no --task, --interval or --threshold")
    if rewards and resume:
        raise SpecError(f"--rewards is settled by the bandit in {resume}")
    ends = list(rewards) if rewards else None
    if not bandit and (ends, wait, default_reward) != (None,) * 3:
        raise SpecError("--rewards, --wait and --default-reward need --bandit")
    origin = Origin(preset, spec, resume, task, interval, threshold, bandit or None, ends)
    with closing(_run(open_folder(folder, origin, keep_hours * 3600, max_gb * 1e9))) as history:
        if bandit:
            history.service.timeouts = Timeouts(history.service, wait, default_reward)
        config = uvicorn.Config(
            make_app(history, token),
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        config.load()
        server = uvicorn.Server(config)
        gc.freeze()  # which keeps the collector's pauses short
        with listening(host, port) as listener, _stopping(server):
            _announce(history.service.served, host, listener.getsockname()[1])
            server.run([listener])


def _run(work: Coroutine[Any, Any, Result]) -> Result:
    import asyncio

    return asyncio.run(work)


def _announce(served: Any, host: str, port: int) -> None:
    shown = f"[{host}]" if ":" in host else host
    task = "open to the labels" if served.is_task_open else served.task
    click.echo(
        f"Serving {served.model.rounds:,} rounds at http://{shown}:{port}/docs; the task is {task}",
        err=True,
    )


@contextmanager
def _stopping(server: Any) -> Iterator[None]:
    """SIGTERM and SIGHUP stop it cleanly, which is a success. Under nohup, SIGHUP stays ignored."""
    wanted = (number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP"))
    numbers = [number for number in wanted if signal.getsignal(number) != signal.SIG_IGN]
    before = {n: signal.signal(n, lambda *_: setattr(server, "should_exit", True)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--take", is_flag=True, help="Take one now, and keep it.")
@click.option("--rollback", metavar="N", type=int, help="Go back to this one.")
@click.option("--model", metavar="FILE", type=click.File("rb"), help="Put this model in.")
@click.option("--max-gb", default=20.0, type=_POSITIVE, help="As for serve.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def snapshots(
    folder: Path, take: bool, rollback: int | None, model: Any, max_gb: float, as_json: bool
) -> None:
    """List the models that a stopped server's FOLDER keeps, go back to one, or put one in."""
    from omdkit_serve.folder import DATABASE
    from omdkit_serve.opening import open_folder

    if take + (rollback is not None) + (model is not None) > 1:
        raise SpecError("choose one of --take, --rollback and --model")
    if not (folder / DATABASE).exists():
        raise FileError(f"{folder} is no server's folder: it has no {DATABASE}")

    async def pieces() -> AsyncIterator[bytes]:
        while piece := model.read(2**20):
            yield piece

    with closing(_run(open_folder(folder, Origin(), math.inf, max_gb * 1e9))) as history:
        try:
            if take:
                _run(history.snapshot(is_kept=True))
            elif rollback is not None:
                _run(history.roll_back(rollback))
            elif model:
                _run(history.put(pieces(), model.name))
        except Refusal as refusal:
            raise FileError(refusal.cause) from None
        listed = [snapshot.described() for snapshot in history.service.folder.snapshots]
    if as_json:
        click.echo(json.dumps(listed))
        return
    click.echo(f"snapshot  {'time':25}  {'rounds':>13}  recent loss")
    for row in listed:
        losses = ", ".join(f"{name} {value:.4g}" for name, value in row["metrics"].items())
        click.echo(f"{row['snapshot']:8}  {row['time']}  {row['rounds']:13,}  {losses}".rstrip())


def listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise FileError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
