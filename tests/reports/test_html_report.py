"""The HTML report: what it says, and how it behaves in a real browser. The latter needs Chromium."""

import re
import shutil
import zlib
from base64 import b64decode
from html import unescape

import pytest
from msgspec.structs import replace

from evaltui.analysis.comparison import compare_runs
from evaltui.reports.html.page import html_chunks
from evaltui.results.plan_records import Variant
from evaltui.results.records import Usage
from tests.support.states import gate, item, run, scored, suite, suite_of_scores, threshold, varied_run

MARKUP = "</script><img src=x onerror=alert(1)><b id=made>&amp;\"'<!--"
PIXEL = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
PIXEL += "AAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


def page_of(state, baseline=None):
    return b"".join(html_chunks(state, baseline and compare_runs(baseline, state), baseline)).decode()


def words_of(state, baseline=None):
    return " ".join(
        unescape(re.sub("<.*?>", " ", re.search("(?s)<main>.*</main>", page_of(state, baseline))[0])).split()
    )


def packed_data(page):
    return "".join(zlib.decompress(b64decode(data)).decode() for data in re.findall('id="data-.*?">(.*?)<', page))


def desk(count=250, answer="answer", tone=threshold()):  # noqa: B008
    items = [
        item(
            f"c{number}",
            {"gate": number != 7, "tone": scored(0.2 if number % 5 == 0 else 0.9, f"reason {number}.")},
            output=f"{answer} {number}",
            metadata={"topic": "refund" if number % 5 == 0 else "other"},
        )
        for number in range(count)
    ]
    return run(suite([gate(), tone], items, slices=("topic",)))


def variants():
    def one(name, score, cost):
        usage = (Usage("openai/x", 10, 5, cost=cost),)
        items = [item(f"c{number}", {"tone": score}, cost=cost, usage=usage) for number in range(10)]
        return suite([threshold(min=0.3)], items, name=f"desk[{name}]", variant=Variant("desk", name, "mini"))

    return run(one("mini", 0.4, 0.001), one("large", 0.9, 0.02))


def test_the_summary_needs_no_script():
    words = words_of(desk(), desk(tone=threshold(min=0.9)))
    for expected in ("Failed", "✗ 1 missed a gate", "topic:refund fails 50 of 50", "threshold tone: min 0.9 → min 0.7"):
        assert expected in words


def test_the_leaderboard_and_the_cost():
    words = words_of(variants())
    assert "large is better than mini on tone, beyond noise." in words
    assert "tone against the cost of an item" in words
    assert "desk[large] · target 100 tokens in, 50 out, $0.2000" in words


def test_a_run_that_does_not_stand_for_the_whole_says_so():
    def notices(state):
        return re.findall(r'class="notice"><b>(\w+)', page_of(state))

    def whole(**fields):
        return suite_of_scores(gate(), [1], **fields)

    stale = whole()
    stale.stale = True
    assert notices(run(whole())) == []
    assert notices(run(whole(unfinished=["b"]))) == notices(run(whole(), interrupted=True)) == ["Incomplete"]
    assert notices(run(stale)) == ["Stale"]
    assert notices(run(whole(), filter="c")) == ["Partial"]
    assert notices(run(whole(), replay="r.jsonl", rescored=True)) == ["Replay", "Rescore"]
    assert "Nothing was checked, so this is no pass." in words_of(run())


def test_keys_are_masked_in_the_page_and_in_its_data():
    page = page_of(varied_run("sk-ant-api03-" + "aB3x" * 20))
    for text in (page, packed_data(page)):
        assert "[redacted]" in text
        assert "aB3xaB3x" not in text


def test_a_file_name_that_is_not_utf_8_does_not_stop_the_report():
    state = run(suite([gate()], [item("a", {"gate": 0}, file="caf\udce9.csv")], name="caf\udce9"))
    assert ".csv" in packed_data(page_of(state))


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's report, and fails the test on any script error, policy violation or further request."""
    context, problems, file = browser.new_context(offline=True), [], tmp_path / "report.html"

    def open_report(state, baseline=None, address="", width=1200):
        file.write_text(page_of(state, baseline), encoding="utf-8")
        page, own = context.new_page(), (file.as_uri(), "data:")
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        page.goto(file.as_uri() + address)
        page.wait_for_selector("#filters")
        return page

    yield open_report
    context.close()
    assert problems == []


def listed(page, count):
    page.wait_for_selector(f'#count:text-matches("^{count} of")')
    return page.locator(".row b").all_inner_texts()


def test_search_filters_and_order(show):
    page = show(desk())
    assert listed(page, 250)[:3] == ["c7", "c0", "c5"]
    page.fill("[name=text]", "REASON 249.")
    assert listed(page, 1) == ["c249"]
    page.click("text=topic:refund fails")
    assert listed(page, 50)[:2] == ["c0", "c5"]
    page.click("#more")
    assert len(listed(page, 50)) == 50
    page.click("text=missed a gate")
    assert listed(page, 1) == ["c7"]
    page.click("#clear")
    page.select_option("[name=sort]", "high tone")
    assert listed(page, 250)[:2] == ["c1", "c2"]


def test_the_keyboard_reaches_an_item_and_its_neighbours(show):
    page = show(desk())
    page.keyboard.press("/")
    page.keyboard.type("answer 24")
    assert listed(page, 13)[:3] == ["c240", "c245", "c24"]
    while not page.locator(".row:focus").count():
        page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.wait_for_selector("#trace >> text=reason 245. >> visible=true")
    page.keyboard.press("ArrowRight")
    page.wait_for_selector('#trace >> text="answer 24"')
    page.keyboard.press("Escape")
    page.wait_for_selector('.row:focus b:text-is("c24")')


def test_an_address_opens_an_item_with_its_change(show):
    page = show(desk(answer="new"), desk(answer="old"), "#items?item=demo/c201/0")
    assert (page.inner_text("#trace .removed"), page.inner_text("#trace .added")) == ("old", "new")


def test_outside_text_stays_text_and_fits_a_phone(show):
    text = MARKUP + "w" * 150
    page = show(varied_run(text), varied_run(text[:-1]), width=320)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.click(".row")
    page.click("#unfold")
    assert page.inner_text("#trace").count(text) >= 6
    assert page.evaluate("trace.scrollWidth <= trace.clientWidth")
    assert page.locator("img, #made").count() == 0


def test_long_text_shows_whole_on_request(show):
    state = desk(1)
    state.suites[0].items[0] = replace(state.suites[0].items[0], output="word " * 1000 + "the end")
    page = show(state, address="#items?item=demo/c0/0")
    page.click("text=Show all 5,007 characters")
    assert "the end" in page.inner_text("#trace")


def test_an_image_shows_as_one_and_an_address_is_not_loaded(show):
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in (PIXEL, "file:///elsewhere.png")]
    items = [item(name, {"gate": 0}, input=[{"role": "user", "content": parts}], output=PIXEL) for name in "ab"]
    state = run(suite([gate()], items))
    written = page_of(state)
    assert written.count("iVBORw0KGgo") == 1
    assert "iVBORw0KGgo" not in packed_data(written)
    page = show(state, address="#items?item=demo/b/0")
    page.wait_for_selector("#trace img")
    assert page.evaluate("Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))") == [1, 1]


def test_the_theme_follows_the_system_and_the_button(show):
    page = show(variants())

    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()
