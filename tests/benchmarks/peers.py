"""Installs the other eval tools, and sets each tool up for a workload."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.rig import EVALTUI, SUITES, emptied

NPM_PACKAGES = {
    "mastra": ["@mastra/core@1.85.0", "@mastra/evals@1.10.11", "zod@4"],
    "promptfoo": ["promptfoo@0.126.0"],
    "evalite": ["evalite@0.19.0", "vitest@4.1.12"],
}
PIP_PACKAGES = ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]==2.85.0"]
PEERS = (*NPM_PACKAGES, "pydantic-evals")
NO_TELEMETRY = ["DO_NOT_TRACK", "MASTRA_TELEMETRY_DISABLED"]
NO_TELEMETRY += [f"PROMPTFOO_DISABLE_{what}" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")]


def install_missing(home):
    """Needs Node 24 and a C++ compiler. evalite's SQLite binding is built here, since install scripts are off."""
    for peer in (each for each in PEERS if not (home / each).exists()):
        folder = emptied(home / f"{peer}.partial") if peer in NPM_PACKAGES else home / peer
        if peer not in NPM_PACKAGES:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", *PIP_PACKAGES], check=True)
            continue
        (folder / "package.json").write_text("{}")
        subprocess.run(["npm", "install", "--ignore-scripts", *NPM_PACKAGES[peer]], cwd=folder, check=True)
        if peer == "evalite":
            node_home = Path(shutil.which("node")).resolve().parents[1]
            build = ["npm", "rebuild", "better-sqlite3", "--build-from-source", f"--nodedir={node_home}"]
            subprocess.run(build, cwd=folder, check=True)
        folder.rename(home / peer)


def promptfoo_config(workload, mock):
    plain = {"contains": "hello", "regex": r"^item-\d+", "equals": "{{text}}"} if workload.checks else {}
    asserts = [{"type": kind, "value": value} for kind, value in plain.items()]
    if workload.judge:
        provider = {"id": "openai:chat:judge", "config": {"apiBaseUrl": f"{mock.origin}/v1"}}
        rubric = "The output greets the world."
        asserts.append({"type": "llm-rubric", "value": rubric, "threshold": 0.5, "provider": provider})
    tests = [{"vars": {"text": f"item-{n:05d} hello world"}} for n in range(workload.items)]
    providers = ["file://promptfoo_echo.mjs"]
    return json.dumps(
        {"prompts": ["{{text}}"], "providers": providers, "defaultTest": {"assert": asserts}, "tests": tests}
    )


def set_up(tool, home, workload, mock):
    """The command, folder and environment of a run with no cache and no history, and default output and storage."""
    folder = emptied(home / tool / "work")
    environment = mock.environment(workload) | dict.fromkeys(NO_TELEMETRY, "1")
    stem = tool.partition("-")[0]
    for file in [*SUITES.glob(f"{stem}*"), SUITES / "workload.mjs"]:
        shutil.copy(file, folder)
    programs = home / tool / "node_modules/.bin"
    if tool == "evaltui":
        return [EVALTUI, "--headless", "evaltui_bench.py"], folder, environment
    if tool == "pydantic-evals":
        return [home / tool / "bin/python", "pydantic_bench.py"], folder, environment
    if tool == "mastra":
        quiet = {"MASTRA_OFFLINE": "true", "MASTRA_AUTO_REFRESH_PROVIDERS": "false"}
        return ["node", "mastra_bench.mjs"], folder, environment | quiet
    if tool == "evalite":
        (folder / "package.json").write_text('{"type": "module"}')
        return [programs / "evalite"], folder, environment
    (folder / "config.json").write_text(promptfoo_config(workload, mock))
    environment |= {
        "PROMPTFOO_CONFIG_DIR": os.fspath(home / tool / "home"),  # kept, so that its database is set up only once
        "PROMPTFOO_CACHE_PATH": os.fspath(folder / "cache"),
        # It reports that telemetry is off. As its proxy, the mock refuses that.
        **dict.fromkeys(("HTTPS_PROXY", "https_proxy"), mock.origin),
        "NO_PROXY": "127.0.0.1",
    }
    return [programs / "promptfoo", "eval", "-c", "config.json", "-j", "64", "--no-share"], folder, environment
