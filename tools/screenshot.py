"""Makes the README's picture: the page that a comment links to, in the simulated project."""

from pathlib import Path
from tempfile import TemporaryDirectory

from phasewatch_service.storage.database import open_database
from tools import demo_history
from tools.browser import chromium
from tools.local_service import LocalService

PICTURE = Path(__file__).parents[1] / "docs/dashboard.png"


def main() -> None:
    with TemporaryDirectory() as folder, LocalService(Path(folder)) as service:
        engine = open_database(f"sqlite:///{folder}/phasewatch.db")
        demo_history.load(engine)
        engine.dispose()
        with chromium() as browser:
            page = browser.new_page(
                viewport={"width": 1100, "height": 610}, device_scale_factor=1.5
            )
            page.goto(f"{service.url}/p/{demo_history.PROJECT}")
            page.get_by_role("link", name="Add a gravity term").click()
            page.wait_for_url("**/comparisons/*")
            page.screenshot(path=PICTURE)
    print(f"Wrote {PICTURE}, {PICTURE.stat().st_size // 1000} kB.")


if __name__ == "__main__":
    main()
