"""The machine's state, with NVML simulated: these tests must pass without a GPU."""

import os
import sys
import threading
import uuid
from types import SimpleNamespace

import pynvml
import pytest

from phasewatch import PhasewatchError, Policy
from phasewatch_runner.capture import figures, gpus
from phasewatch_runner.capture.checkout import Checkout
from phasewatch_runner.capture.watch import Watch
from phasewatch_runner.config import cases
from phasewatch_runner.config.loading import LocalProject
from phasewatch_runner.config.schema import Config
from phasewatch_runner.job import Job
from tests.support.programs import ONE_RANGE

DEVICES = gpus._devices.__wrapped__


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """`throttles` are the answers to come, and `used` the memory readings; the last one stays."""
    gpu = SimpleNamespace(throttles=[0x04], processes=[], clients=[], used=[10**9])

    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    def following(values):
        return values.pop(0) if len(values) > 1 else values[0]

    answers = {
        "DeviceGetName": lambda _: "Simulated GPU",
        "SystemGetDriverVersion": lambda: "1.0",
        "DeviceGetClockInfo": lambda *_: 1400,
        "DeviceGetTemperature": unsupported,
        "DeviceGetCurrentClocksThrottleReasons": lambda _: following(gpu.throttles),
        "DeviceGetComputeRunningProcesses": lambda _: gpu.processes,
        "DeviceGetMPSComputeRunningProcesses": lambda _: gpu.clients,
        "SystemGetProcessName": {1: "python", 2: "/usr/bin/nvidia-cuda-mps-server"}.get,
        "DeviceGetMemoryInfo": lambda _: SimpleNamespace(used=following(gpu.used), total=80e9),
    }
    for name, answer in answers.items():
        assert hasattr(pynvml, f"nvml{name}")
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    monkeypatch.setattr(gpus, "_devices", lambda: {"GPU-first": 0})
    monkeypatch.setattr(gpus, "_LOCKS", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return gpu


def test_the_power_cap_is_no_disturbance_but_heat_and_neighbours_are(gpu):
    def signs(**env):
        warning = figures.disturbance([Watch(env).report()])
        return warning and warning.message

    assert signs() is None
    gpu.throttles, gpu.processes = [0x20], [SimpleNamespace(pid=1)]
    assert "throttled by heat, another process" in signs()
    assert signs(CUDA_VISIBLE_DEVICES="1") is None


@pytest.mark.parametrize(("load_a_core", "is_disturbed"), [(1.9, False), (2.1, True)])
def test_far_more_work_than_cores_is_a_disturbance(gpu, monkeypatch, load_a_core, is_disturbed):
    monkeypatch.setattr(os, "getloadavg", lambda: (load_a_core * os.cpu_count(), 0.0, 0.0))
    warning = figures.disturbance([Watch({}).report()])
    assert bool(warning and "more work than CPU cores" in warning.message) == is_disturbed


def test_a_disturbed_run_is_repeated_and_its_state_and_memory_are_kept(gpu, nsys, tmp_path):
    said, checkout = [], Checkout(tmp_path, Policy())
    spec = cases.of_command(Config(), [sys.executable, "-c", ONE_RANGE], "c")
    job = Job(LocalProject(tmp_path, Config()), [spec], [checkout], said.append)
    gpu.throttles = [0, 0x40, 0]
    job.measure(spec, 1)
    assert "c: run 1 was disturbed, and is repeated" in said
    gpu.used = [10**9, 61 * 10**9, 10**9]
    job.measure(spec, 2)
    first, second = job.result(checkout).cases[0].runs
    assert "disturbed" not in [warning.code for warning in first.warnings]
    assert first.machine["after"]["gpus"][0]["sm_mhz"] == 1400
    assert second.metrics["peak GPU memory"].value == 60e9


def test_two_jobs_take_turns_on_one_gpu_and_not_on_two(monkeypatch, tmp_path):
    monkeypatch.setattr(gpus, "_LOCKS", tmp_path)
    mine, other = ({"CUDA_VISIBLE_DEVICES": uuid.uuid4().hex} for _ in range(2))
    waiting, entered = threading.Event(), threading.Event()

    def second_job():
        with gpus.turn(mine, waiting.set):
            entered.set()

    with gpus.turn(mine, pytest.fail), gpus.turn(other, pytest.fail):
        threading.Thread(target=second_job).start()
        assert waiting.wait(30)
        assert not entered.is_set()
    assert entered.wait(30)


def test_gpu_memory_that_the_other_side_takes_during_a_wait_is_not_counted(gpu):
    watch = Watch({})
    for gigabytes, step in ((3, watch.pause), (9, watch.resume), (10, lambda: watch.sample(0))):
        gpu.used = [gigabytes * 10**9]
        step()
    assert watch.report()["gpu_bytes"] == 3 * 10**9
    assert watch.fullest == 10 / 80


def test_an_idle_mps_server_is_no_disturbance_but_its_clients_are(gpu):
    gpu.processes = [SimpleNamespace(pid=2)]
    assert figures.disturbance([Watch({}).report()]) is None
    gpu.clients = [SimpleNamespace(pid=1)]
    assert "another process" in figures.disturbance([Watch({}).report()]).message


def test_a_forbidden_gpu_hides_no_other_and_a_mig_device_is_seen(gpu, monkeypatch):
    def answering(known, otherwise):
        def answer(asked, *_):
            if asked not in known:
                raise pynvml.NVMLError(otherwise)
            return known[asked]

        return answer

    answers = {
        "Init": lambda: None,
        "DeviceGetCount": lambda: 3,
        "DeviceGetHandleByIndex": answering({1: "b", 2: "c"}, pynvml.NVML_ERROR_NO_PERMISSION),
        "DeviceGetUUID": "GPU-{}".format,
        "DeviceGetHandleByUUID": answering({"MIG-1": "slice"}, pynvml.NVML_ERROR_NOT_FOUND),
        "DeviceGetDeviceHandleFromMigDeviceHandle": answering(
            {"slice": "c"}, pynvml.NVML_ERROR_INVALID_ARGUMENT
        ),
        "DeviceGetName": {"slice": "A100 MIG 1g.5gb"}.get,
        "DeviceGetClockInfo": answering({"c": 1410}, pynvml.NVML_ERROR_INVALID_ARGUMENT),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)
    monkeypatch.setattr(gpus, "_devices", DEVICES)
    assert list(gpus.visible({})) == ["GPU-b", "GPU-c"]
    assert list(gpus.visible({"CUDA_VISIBLE_DEVICES": "0"})) == ["GPU-b"]  # as CUDA counts
    [state] = Watch({"CUDA_VISIBLE_DEVICES": "MIG-1,MIG-gone"}).report()["after"]["gpus"]
    assert (state["name"], state["sm_mhz"]) == ("A100 MIG 1g.5gb", 1410)


def test_containers_take_turns_through_a_folder_that_they_share(monkeypatch, tmp_path):
    class Waited(Exception):
        pass

    def wait():
        raise Waited

    env = {"CUDA_VISIBLE_DEVICES": uuid.uuid4().hex}
    monkeypatch.setenv("PHASEWATCH_LOCK_FOLDER", str(tmp_path / "shared"))
    monkeypatch.setattr(gpus, "_LOCKS", tmp_path / "one container's")
    with gpus.turn(env, pytest.fail):
        monkeypatch.setattr(gpus, "_LOCKS", tmp_path / "another's")
        with pytest.raises(Waited), gpus.turn(env, wait):
            pass
    monkeypatch.setenv("PHASEWATCH_LOCK_FOLDER", os.devnull)
    with pytest.raises(PhasewatchError, match="PHASEWATCH_LOCK_FOLDER"), gpus.turn(env, wait):
        pass
