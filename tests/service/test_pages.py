import html
import re
from urllib.parse import urljoin

from tests.support.results import measured, on_host

NAME = "<script>a/b?&=∂u</script>"


def crawl(project, start):
    """Every page that links lead to, by address."""
    pages, waiting = {}, {start}
    while waiting:
        address = waiting.pop()
        pages[address] = project.http.get(address).raise_for_status()
        links = re.findall(r'href="(?!data:)([^"]+)"', pages[address].text)
        if project.name in address:
            waiting |= {urljoin(address, html.unescape(link)) for link in links} - pages.keys()
    return pages


def test_every_link_leads_to_a_page_where_names_are_text(project):
    assert "phasewatch upload" in project.http.get(f"/p/{project.name}").text
    for number in (2, 0, 1):  # out of order
        result = measured(on_host, 3, number, noise=0, **{NAME: 2**number}).only(NAME)
        project.upload(result, commit=f"c{number}", parent=f"c{number - 1}")
    pages = crawl(project, f"/p/{project.name}")
    own = {address: page for address, page in pages.items() if project.name in address}
    assert {re.sub(r"\?.*|/\d+$", "", a).rpartition("/")[2] for a in own} >= {
        "case",
        "phase",
        "comparisons",
    }
    for page in pages.values():
        assert "<script" not in page.text
        assert "default-src 'none'" in page.headers["content-security-policy"]
    trend = next(p.text for a, p in own.items() if "path=%3Cscript" in a and "figure" not in a)
    assert re.findall(r"<title>(c\d) : (\d\d)", trend) == [("c0", "20"), ("c1", "40"), ("c2", "80")]


def test_a_private_project_opens_with_its_token_and_a_link_opens_one_comparison(new_project):
    other, project = new_project(public=False), new_project(public=False)
    link, _ = (project.upload(measured(on_host, 1), commit=sha)["url"] for sha in "ab")
    page, http = f"/p/{project.name}", project.http
    assert http.get(link).status_code == 200
    unknown = http.get("/p/no/such")
    following = re.sub(r"(\d+)\?", lambda found: f"{int(found[1]) + 1}?", link)
    for address in (page, link.partition("?")[0], following, f"{link}é"):
        assert (http.get(address).status_code, http.get(address).text) == (404, unknown.text)
    assert http.get(page, headers={"Authorization": f"Bearer {other.token}"}).status_code == 404
    assert project.name not in http.get("/").text

    form = {"token": project.token}
    assert http.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert (
        http.post("/sign-in", data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code
        == 403
    )
    assert http.post("/sign-in", data=form, follow_redirects=True).url.path == page
    assert project.name in http.get("/").text
    assert http.post("/api/v1/results?commit=a").status_code == 401  # the cookie only reads
    http.post("/sign-out")
    assert http.get(page).status_code == 404


def test_health_and_the_apis_own_page(project):
    assert project.http.get("/healthz").json() == {"status": "ok"}
    assert project.http.get("/docs", follow_redirects=True).url.path == "/api/v1/docs"
    assert "/api/v1/results" in project.http.get("/api/v1/openapi.json").json()["paths"]
