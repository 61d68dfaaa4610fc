import zipfile
from email import message_from_bytes

from tests.conftest import ROOT


def test_the_wheel_holds_every_file_and_a_plain_install_no_server(sh):
    sh("python", "-m", "build", "--wheel", "--no-isolation", "--outdir", sh.folder, ROOT)
    [wheel] = map(zipfile.ZipFile, sh.folder.glob("*.whl"))
    source = {
        file.relative_to(package.parent).as_posix()
        for package in ROOT.glob("*/phasewatch*/")
        for file in package.rglob("*")
        if file.is_file() and file.suffix != ".pyc" and (package / "py.typed").exists()
    }
    assert "phasewatch_dashboards/templates/page.html" in source
    assert source <= set(wheel.namelist())
    [metadata] = [wheel.read(name) for name in wheel.namelist() if name.endswith("/METADATA")]
    plain = [
        line
        for line in message_from_bytes(metadata).get_all("Requires-Dist")
        if "extra" not in line
    ]
    assert not [line for line in plain if line.startswith(("fastapi", "sqlalchemy", "alembic"))]
