"""Checks of a runner's set-up. A problem stops measurements; a note only limits them."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Literal

import httpx

from phasewatch import words
from phasewatch.errors import PhasewatchError, about
from phasewatch.model.policy import Policy
from phasewatch.readers.nsys.tool import Nsys
from phasewatch_runner import git, spool
from phasewatch_runner.backlog import BY_HAND
from phasewatch_runner.capture import commands, figures, gpus, printed, starting
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.profiler import Profiler, RunFailed
from phasewatch_runner.capture.watch import Watch
from phasewatch_runner.config import cases
from phasewatch_runner.config.loading import load
from phasewatch_runner.config.schema import Config
from phasewatch_runner.explaining import sampling, symbols
from phasewatch_runner.upload import Service

State = Literal["ok", "note", "problem"]
Findings = Iterator[tuple[State, str]]

_ROOM_BYTES = 2 * 10**9
_TRIAL = "import nvtx\nwith nvtx.annotate('trial'): pass"


def examine(config: Path | None) -> Iterator[tuple[State, str, str]]:
    """Yields the state, subject and message of each check, as it is made.

    It traces a small program, and asks the service if one is set. An expected error becomes a
    "problem", and the other subjects are still checked.
    """
    checks = {
        "nsys": _nsys(config),
        "GPU": _gpu(),
        "machine": _machine(),
        "settings": _settings(config),
        "git": _git(),
        "service": _service(),
        "spool": _spool(),
    }
    for subject, findings in checks.items():
        try:
            yield from ((state, subject, said) for state, said in findings)
        except PhasewatchError as error:
            yield "problem", subject, str(error)


def _nsys(config: Path | None) -> Findings:
    with suppress(PhasewatchError):  # which the check of the settings reports
        specs = cases.of_config(load(config).config)
        if specs and not any(spec.settings.is_traced for spec in specs):
            yield "ok", "not needed: every case prints a table"
            return
    nsys = Nsys.find()
    yield "ok", f"{nsys.version} at {nsys.program}"
    spec = cases.of_command(Config(), [sys.executable, "-c", _TRIAL], "trial")
    try:
        with TemporaryDirectory(prefix="phasewatch-") as traces:
            Profiler(nsys, Policy(), print).run(spec, Checkout(Path.cwd(), Policy()), Path(traces))
        yield "ok", "it traced a small program, and the trace was read"
    except RunFailed as failed:
        last = failed.failure.output.rpartition("\n")[2]
        yield "problem", f"it could not trace a small program. {failed.failure.message} {last}"
    lacking = [sampling.obstacle(nsys), sampling.python_obstacle(nsys)]
    if not all(map(shutil.which, ("addr2line", "nm"))):
        lacking.append(symbols.NO_BINUTILS)
    yield from (("note", said) for said in lacking if said)
    if not any(lacking):
        yield "ok", "it can take stack samples, which name the function behind a finding"


def _gpu() -> Findings:
    found = [gpus.state(handle) for handle in gpus.visible(os.environ).values()]
    for gpu in found:
        yield (
            "ok",
            f"{gpu['name']}, driver {gpu['driver']}, {gpu['sm_mhz']} MHz, {gpu['celsius']} °C",
        )
    if not found:
        yield (
            "note",
            "NVML sees none, so only host time is measured. If there is one, try nvidia-smi.",
        )


def _machine() -> Findings:
    if disturbed := figures.disturbance([Watch(os.environ).report()]):
        yield "note", disturbed.message.replace("A run was", "A run would be")
    free = shutil.disk_usage(gettempdir()).free
    room = f"{words.size(free)} free for traces in {gettempdir()}"
    yield (
        ("ok", room) if free > _ROOM_BYTES else ("note", f"only {room}. Make room, or set TMPDIR.")
    )


def _settings(config: Path | None) -> Findings:
    project = load(config)
    if not project.file:
        yield "note", "there is no phasewatch.toml. `phasewatch init` writes one."
        return
    specs = cases.of_config(project.config)
    yield "ok", f"{project.file} has {words.plural(len(specs), 'case')}"
    checkout = Checkout(project.folder, project.config.policy)
    for spec in specs:
        settings = spec.settings
        with about(spec.name):
            if not settings.is_traced:
                printed.launch(settings, settings.command)
            program = commands.launched(settings, settings.command)[0]
        if settings.launcher not in (None, commands.EXTERNAL) and program == settings.command[0]:
            yield (
                "problem",
                f"{spec.name}: the launcher adds {program}. Take it out of the command.",
            )
        # A build may make the program, and the folder that the case runs in.
        built = settings.build and (
            program == settings.command[0] or not checkout.folder(settings.folder).is_dir()
        )
        if not built and (missing := starting.missing_program(program, settings, checkout)):
            yield "problem", f"{spec.name}: {missing[0].lower()}{missing[1:]}"


def _git() -> Findings:
    if commit := git.checked_out(Path.cwd()):
        changes = ", with uncommitted changes" if commit.dirty else ""
        yield "ok", f"at {commit.short}{changes}"
    else:
        git.require_trust(Path.cwd())
        yield "note", "there is no commit here, so `upload` will need --commit."


def _service() -> Findings:
    if not os.environ.get("PHASEWATCH_URL"):
        yield "note", "PHASEWATCH_URL is not set. Only `upload` needs it."
        return
    service = Service.from_environment()
    try:
        answer = httpx.get(
            f"{service.url}/api/v1/project", headers={"Authorization": f"Bearer {service.token}"}
        )
        said = answer.json()
        yield (
            ("ok", f"{service.url} takes results for {said['name']}")
            if answer.is_success
            else ("problem", said["message"])
        )
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError) as error:
        yield (
            "problem",
            f"{service.url} does not answer like phasewatch ({error}). Check PHASEWATCH_URL.",
        )


def _spool() -> Findings:
    own = None
    with suppress(PhasewatchError):  # which the check of the service reports
        own = Service.from_environment().spool.folder
    if not (files := spool.all_files()):
        yield "ok", "no result waits to be sent"
    for file in files:
        try:
            entry = spool.SpooledUpload.read(file)
        except PhasewatchError as error:
            yield "note", f"{error} Delete it."
            continue
        if file.suffix == spool.SET_ASIDE:
            state, remedy = "was set aside", BY_HAND
        elif file.parent == own:
            state, remedy = "waits", "The next upload sends it."
        else:
            state, remedy = "waits for another token or address", f"With its project's, {BY_HAND}"
        yield "note", f"{file}: {entry} {state}. When last tried, {entry.why.reason} {remedy}"
