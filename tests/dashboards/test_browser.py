"""The dashboard in a real Chromium, on the demo's simulated history."""

import re
import time
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from sqlalchemy import func, select, update

from phasewatch import compare
from phasewatch.reports import html
from phasewatch_service.storage.database import new_session, open_database
from phasewatch_service.storage.tables import Project
from phasewatch_service.tasks.queue import Task
from tests.conftest import need
from tests.support import timings
from tools import demo_history
from tools.browser import chromium
from tools.demo_history import sha
from tools.fake_github import FakeGitHub
from tools.local_service import LocalService

PHONE = {"width": 375, "height": 700}
expect.set_options(timeout=30_000)


class Site:
    def __init__(self, service, github, engine):
        self.home, self.github = f"{service.url}/p/{demo_history.PROJECT}", github
        self.token = demo_history.load(engine)
        deadline = time.monotonic() + 120
        with new_session(engine) as db:
            db.execute(update(Project).values(public=False))
            db.commit()
            while db.scalar(select(func.count()).where(Task.kind.in_(("steps", "github")))):
                assert time.monotonic() < deadline
                db.rollback()
                time.sleep(0.05)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need("chromium")
    folder = tmp_path_factory.mktemp("site")
    with FakeGitHub(demo_history.PROJECT) as github, LocalService(folder, github) as service:
        engine = open_database(f"sqlite:///{folder}/phasewatch.db")
        yield Site(service, github, engine)
        engine.dispose()
    assert "Traceback" not in service.log.read_text()


@pytest.fixture(scope="module")
def browser(site):
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(site, browser):
    """Opens a page that must log no error, and ask no other host for anything."""
    troubles, contexts = [], []

    def open_page(address, signed_in=True, **options):
        contexts.append(context := browser.new_context(**options))
        if signed_in:
            origin = site.home.partition("/p/")[0]
            context.add_cookies([{"name": "phasewatch_token", "value": site.token, "url": origin}])
        page, hosts = context.new_page(), ("", urlsplit(site.home).netloc)
        page.on("console", lambda said: said.type == "error" and troubles.append(said.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda r: urlsplit(r.url).netloc in hosts or troubles.append(r.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []


def check(page):
    """It is accessible, and no wider than its window."""
    page.wait_for_load_state()
    found = Axe().run(page).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


def link(page, name):
    return page.get_by_role("link", name=name).first


def test_from_the_comments_link_to_the_kernel_that_slowed(site, visit):
    _, result = list(demo_history.uploads())[-1]
    api = f"{site.home.partition('/p/')[0]}/api/v1/results?commit=a1&pr=1&base={sha(89)}"
    page = visit("about:blank", signed_in=False)
    page.request.post(api, data=result.to_json(), headers={"Authorization": f"Bearer {site.token}"})
    [comment] = site.github.comments(1)
    page.goto(re.search(r"\[Full report\]\((.*?key=.*?)\)", comment["body"])[1])

    expect(page.locator("h1")).to_contain_text("Regression: rhs › surface flux")
    page.locator(".cell.found").click()
    kernel = page.locator(".finding:target tbody tr").first
    expect(kernel).to_contain_text(re.compile(r"surface_flux.*registers 56 → 80", re.DOTALL))
    expect(kernel).to_be_in_viewport()
    page.get_by_text("Phases side by side").first.click()
    check(page)


def test_from_the_project_to_the_commit_of_a_step(site, visit):
    page = visit(site.home)
    expect(page.locator("h1")).to_contain_text("made main slower")
    check(page)
    link(page, "volume integral is 15% slower").click()
    expect(page.locator("canvas")).to_be_visible()
    check(page)
    page.get_by_role("listitem").filter(has_text="15% slower").get_by_role("link").first.click()
    expect(page.locator("h1")).to_have_text("Use an entropy-stable volume flux")


def test_a_chart_shows_commits_zooms_and_compares_by_mouse_and_keyboard(site, visit):
    page = visit(site.home, color_scheme="dark")
    page.get_by_role("row", name="euler 1 × Simulated H100").get_by_role("link").click()
    check(page)
    page.get_by_role("row", name="rhs").get_by_role("button").click()
    expect(page.get_by_role("row", name="source terms")).to_be_hidden()
    page.get_by_role("searchbox").fill("VOLUME")
    expect(page.locator(".tree tbody a")).to_have_text(["time step", "rhs", "volume integral"])
    page.locator(".tree tbody a").last.click()
    page.get_by_label("Simulated A100").check()
    expect(page.locator(".legend li")).to_have_count(2)

    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 50)
    expect(page.locator(".tip")).to_contain_text(re.compile(r"H100 3\d\d ms"))
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_url(re.compile(r"first=6\d&last=89"))
    page.locator(".u-over").click(position={"x": 2, "y": 50})
    expect(page.locator(".picked a")).to_be_visible()
    page.locator(".plot").press("End")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(f"compare.*head={sha(89)}"))
    expect(page.locator(".finding").first).to_contain_text("volume_flux")


def test_a_maintainer_works_through_steps_on_a_phone(site, visit):
    page = visit(site.home.partition("/p/")[0] + "/sign-in?then=steps", False, viewport=PHONE)
    page.get_by_label("Token").fill(site.token)
    page.keyboard.press("Enter")
    step = page.get_by_role("article").filter(has_text="write output").first
    step.get_by_label("Reason").fill("We write <more> now")
    check(page)
    step.get_by_role("button", name="Accept").click()
    link(page, "Accepted 1").click()
    expect(page.get_by_role("article")).to_contain_text("Accepted: We write <more> now")
    page.get_by_role("button", name="Reopen").click()
    expect(link(page, "Accepted 0")).to_be_visible()
    link(page, "Settings").click()
    check(page)


def test_tables_work_without_javascript(site, visit):
    page = visit(f"{site.home}/case?case=mhd", java_script_enabled=False)
    page.get_by_role("link", name="Phase", exact=True).click()
    page.get_by_role("searchbox").fill("rhs s")
    page.keyboard.press("Enter")
    expect(page.locator(".tree tbody a").nth(2)).to_have_text("halo exchange")  # by name
    expect(page.get_by_role("row", name="write output")).to_have_count(0)
    page.locator(".tree").get_by_role("link", name="surface flux").click()
    page.get_by_role("button", name="Compare base and head").click()
    expect(page.locator("h1")).to_have_text("No regression")


def test_the_offline_report_needs_nothing_else(visit, tmp_path):
    comparison = compare(timings.result(), timings.slow(1))
    (report := tmp_path / "report.html").write_text(html.render(comparison), encoding="utf-8")
    page = visit(report.as_uri(), viewport=PHONE, color_scheme="dark")
    expect(page.locator(".cell.found")).to_contain_text("flux")
    check(page)
