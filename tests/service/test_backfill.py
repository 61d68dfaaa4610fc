from phasewatch_runner.cli import run_to_status
from tools.local_service import environment


def timed(seconds):
    return f"Job started\nphase,seconds\nsolve,{seconds:.3f}\n"


def test_old_logs_become_a_history_in_the_order_of_their_commits(
    sh, service, project, monkeypatch, capsys
):
    commits = [sh.commit(f"Change {number}") for number in range(4)]
    for name, number in (("c", 0), ("b", 1), ("a", 3)):
        sh.write(f"logs/{name}-{commits[number][:9]}/slurm-1234567.out", timed(10 + number))
    sh.write(f"logs/{commits[3]}.log", timed(13.5))
    sh.write(f"logs/{commits[2]}.log", "Segmentation fault\n")
    sh.write("logs/notes.txt", "")
    access = {"PHASEWATCH_URL": service.url, "PHASEWATCH_TOKEN": project.token}
    monkeypatch.setattr("os.environ", environment(XDG_CACHE_HOME=str(sh.folder), **access))
    monkeypatch.chdir(sh.folder)

    assert [run_to_status(["backfill", "logs", "--case", "ocean"]) for _ in range(2)] == [2, 2]
    said = capsys.readouterr().err
    assert "left out notes.txt" in said
    assert f"left out {commits[2][:7]}" in said
    assert said.count("uploaded before") == 3
    project.settle()
    points = project.get("series", case="ocean", path="solve")["items"]
    assert [(point["commit"], point["subject"], point["median"]) for point in points] == [
        (commits[3], "Change 3", 13.25e9),
        (commits[1], "Change 1", 11e9),
        (commits[0], "Change 0", 10e9),
    ]
