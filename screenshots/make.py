"""Regenerates the screenshots from real runs of the sample suites: `python screenshots/make.py`.

It needs `rsvg-convert`, the DejaVu fonts and Chromium (on Debian, librsvg2-bin, fonts-dejavu-core and chromium).
"""

import asyncio
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import asynccontextmanager, chdir
from pathlib import Path

from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

HERE = Path(__file__).resolve().parent
WIDTH, HEIGHT = 132, 35
BAD_NEWS_RULE = "- When the news is bad, say sorry and offer a next step.\n"
TERMINAL = TerminalTheme(
    (18, 22, 28),
    (220, 225, 232),
    [
        *((18, 22, 28), (255, 123, 128), (105, 214, 145), (240, 195, 100)),
        *((108, 174, 255), (200, 150, 255), (100, 210, 210), (220, 225, 232)),
    ],
)
_SVG_CHANGES = {
    "<svg ": '<svg xml:space="preserve" ',
    "font-family: Fira Code": "font-family: DejaVu Sans Mono",
    "font-size: 20px": "font-size: 20.264px",  # so that a glyph is as wide as a cell
    "font-family: arial": "font-family: DejaVu Sans",
}


def save_png(svg, name):
    for old, new in _SVG_CHANGES.items():
        svg = svg.replace(old, new)
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    subprocess.run(["rsvg-convert", "--output", HERE / f"{name}.png"], input=svg.encode(), check=True)
    print(f"screenshots/{name}.png")


def edit(name, old, new):
    path = Path("sample_suites", name)
    text = path.read_text(encoding="utf-8")
    assert old in text, f"{path} no longer has {old!r}"
    path.write_text(text.replace(old, new), encoding="utf-8")


class Camera:
    """Presses keys in a dashboard, and takes its picture."""

    def __init__(self, watch, pilot, title):
        self.watch, self.pilot, self.app, self.title = watch, pilot, pilot.app, title

    async def until(self, verdict):
        state = self.watch.state
        async with asyncio.timeout(60):
            while not (state.verdict == verdict and state.complete and self.app.settled):
                await self.pilot.pause(0.05)

    async def shoot(self, name, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.until(self.watch.state.verdict or "")
        await self.pilot.pause()
        svg = self.app.export_screenshot(title=self.title, simplify=True)
        save_png(svg.replace('fill="#292929"', f'fill="{self.app.current_theme.background}"'), name)


@asynccontextmanager
async def dashboard(path):
    # Imported here, since evaltui shows paths relative to the folder that it was imported in.
    from evaltui.core.settings import Settings
    from evaltui.session.launch import worker_environment
    from evaltui.tui.app import Dashboard
    from evaltui.watch.watch import Watch

    watch = Watch(Settings(paths=(path,)), worker_environment())
    thread = threading.Thread(target=watch.serve)
    thread.start()
    try:
        app = Dashboard(watch.state, watch.settings, watch=watch, history=watch.history)
        async with app.run_test(size=(WIDTH, HEIGHT)) as pilot:
            yield Camera(watch, pilot, f"evaltui {path}")
    finally:
        watch.stop()
        thread.join()


async def shoot_samples():
    async with dashboard("sample_suites") as camera:
        state, view, pilot = camera.watch.state, camera.app.view, camera.pilot
        await camera.until("passed")
        await camera.shoot("passed", "]", "j", "j", "j")

        await camera.shoot("variants", "V", "k", "enter", "j", "j", "j")
        await pilot.press("V")
        view.select_suite("library")

        edit("library/librarian.py", ", find_member]", "]")
        await camera.until("failed")
        await camera.shoot("failed", "n")
        edit("library/librarian.py", "find_author]", "find_author, find_member]")
        await camera.until("passed")

        edit("library/librarian.md", BAD_NEWS_RULE, "")
        await camera.until("scored")
        await camera.shoot("scored", "g", "n")
        await camera.shoot("diff", "d")
        await camera.shoot("light", "escape", "t")
        await camera.shoot("trace", "t", "l", "l", "enter", "+", "j", "j", "enter")

        await pilot.press("escape", "escape")
        view.select_suite("replies")
        await pilot.press("K")
        before = state.suite("replies")
        edit("replies/replies_suite.py", 'judge("Is polite"', 'judge("Is polite, with no sarcasm"')
        async with asyncio.timeout(60):
            while state.suite("replies") is before or state.running:
                await pilot.pause(0.05)
        await camera.shoot("calibration", "j")
    edit("library/librarian.md", "- Greet the visitor.\n", "- Greet the visitor.\n" + BAD_NEWS_RULE)


async def shoot_production():
    shutil.copy(HERE / "production.py", "production_suite.py")
    async with dashboard("production_suite.py") as camera:
        await camera.until("failed")
        await camera.shoot("production", "n", "enter", "*")
        await camera.shoot("case-form", "w", "tab", *"The refund failed", "tab", "tab", "space")


def shoot_gate():
    def evaltui(*arguments):
        environment = os.environ | {"FORCE_COLOR": "1", "COLUMNS": str(WIDTH)}
        command = [sys.executable, "-m", "evaltui", *arguments]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, encoding="utf-8").stdout

    evaltui("--headless", "sample_suites/library", "--json", "main.json")
    edit("library/librarian.md", BAD_NEWS_RULE, "")
    arguments = ("--headless", "sample_suites/library", "--baseline", "main.json", "--fail-on-regression")
    lines = Text.from_ansi(evaltui(*arguments, "--html", "report.html").rstrip()).split()
    comparison = next(number for number, line in enumerate(lines) if "against the baseline" in line.plain)
    console = Console(width=WIDTH + 4, record=True, file=io.StringIO())
    console.print("…", "", *lines[comparison:], sep="\n")
    save_png(console.export_svg(title=" ".join(("evaltui", *arguments)), theme=TERMINAL), "gate")


def shoot_report():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1160, "height": 1000})
        page.goto(Path("report.html").resolve().as_uri())
        page.screenshot(path=HERE / "report.png")
    print("screenshots/report.png")


def main():
    for program in ("rsvg-convert", "chromium"):
        if shutil.which(program) is None:
            sys.exit(f"{program} is missing. Install it.")
    for name in ("NO_COLOR", "TEXTUAL_THEME", "SAMPLE_MODEL"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(HERE.parent / "sample_suites", "sample_suites")
        asyncio.run(shoot_samples())
        asyncio.run(shoot_production())
        shoot_gate()
        shoot_report()


if __name__ == "__main__":
    main()
