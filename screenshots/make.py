"""Regenerates the screenshots from real runs of the sample suites: `python screenshots/make.py`.

It needs `rsvg-convert` and the DejaVu fonts (on Debian, librsvg2-bin and fonts-dejavu-core).
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIZE = (132, 30)
_SVG_CHANGES = {
    "<svg ": '<svg xml:space="preserve" ',
    "font-family: Fira Code": "font-family: DejaVu Sans Mono",
    "font-size: 20px": "font-size: 20.264px",  # so that a glyph is as wide as a cell
    "font-family: arial": "font-family: DejaVu Sans",
}


def save_png(app, path):
    svg = app.export_screenshot(title="evaltui sample_suites", simplify=True)
    for old, new in _SVG_CHANGES.items():
        svg = svg.replace(old, new)
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace('fill="#292929"', f'fill="{app.current_theme.background}"')
    subprocess.run(["rsvg-convert", "--zoom", "1", "--output", path], input=svg.encode(), check=True)


async def tour(watch):
    from evaltui.tui.app import Dashboard

    app = Dashboard(watch.state, watch.settings, watch=watch, history=watch.history)
    async with app.run_test(size=SIZE) as pilot:

        async def until(verdict):
            async with asyncio.timeout(60):
                while not (watch.state.verdict == verdict and watch.state.complete and app.settled):
                    await pilot.pause(0.05)

        async def edit(name, old, new, verdict):
            path = Path("sample_suites/library", name)
            text = path.read_text(encoding="utf-8")
            assert old in text, f"{path} no longer has {old!r}"
            path.write_text(text.replace(old, new), encoding="utf-8")
            await until(verdict)

        async def shoot(name, *keys):
            for key in keys:
                await pilot.press(key)
                await until(watch.state.verdict or "")
            await pilot.pause()
            save_png(app, HERE / f"{name}.png")
            print(f"screenshots/{name}.png")

        await until("passed")
        await shoot("passed", "]", "j", "j", "j")

        await shoot("variants", "V", "k", "enter", "j", "j", "j")
        await pilot.press("V")
        app.view.select_suite("library")

        await edit("librarian.py", ", find_member]", "]", "failed")
        await shoot("failed", "n")
        await edit("librarian.py", "find_author]", "find_author, find_member]", "passed")

        await edit("librarian.md", "- When the news is bad, say sorry and offer a next step.\n", "", "scored")
        await shoot("scored", "g", "n")
        await shoot("diff", "d")
        await shoot("light", "escape", "t")
        await shoot("trace", "t", "l", "l", "enter", "+", "j", "j", "enter")

        await pilot.press("escape", "escape")
        app.view.select_suite("replies")
        await pilot.press("K")
        before = watch.state.suite("replies")
        await edit("../replies/replies_suite.py", 'judge("Is polite"', 'judge("Is polite, with no sarcasm"', "scored")
        async with asyncio.timeout(60):
            while watch.state.suite("replies") is before or watch.state.running:
                await pilot.pause(0.05)
        await shoot("calibration", "j")


def main():
    if shutil.which("rsvg-convert") is None:
        sys.exit("rsvg-convert is missing. Install librsvg.")
    for name in ("NO_COLOR", "TEXTUAL_THEME", "SAMPLE_MODEL"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE.parent / "sample_suites", Path(folder, "sample_suites"))
        os.chdir(folder)
        # Imported here, since evaltui shows paths relative to the folder that it was imported in.
        from evaltui.core.settings import Settings
        from evaltui.session.launch import worker_environment
        from evaltui.watch.watch import Watch

        watch = Watch(Settings(paths=("sample_suites",)), worker_environment())
        thread = threading.Thread(target=watch.serve)
        thread.start()
        try:
            asyncio.run(tour(watch))
        finally:
            watch.stop()
            thread.join()
            os.chdir(HERE)


if __name__ == "__main__":
    main()
