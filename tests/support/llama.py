"""A real llama-server for the tests marked `llama`. Import the `llama_url` fixture into the test module."""

import os
import shutil
import socket
import subprocess
from time import monotonic

import pytest

from evaltui.llm import transport
from evaltui.llm.http_response import TransportError

# ChatML with tools. A tiny model's own template has no place for them, so the server would drop them unseen.
TEMPLATE = r"""
{%- if tools -%}
  {{- '<|im_start|>system\nTools:\n' -}}
  {%- for tool in tools -%}{{- tool | tojson -}}{{- '\n' -}}{%- endfor -%}
  {{- 'Call one as <tool_call>\n{"name": "…", "arguments": {}}\n</tool_call><|im_end|>\n' -}}
{%- endif -%}
{%- for message in messages -%}
  {{- '<|im_start|>' + message.role + '\n' + (message.content or '') -}}
  {%- for call in message.tool_calls or [] -%}
    {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -}}
    {{- call.function.arguments | tojson -}}{{- '}\n</tool_call>' -}}
  {%- endfor -%}
  {{- '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<|im_start|>assistant\n' -}}{%- endif -%}
"""


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    """The base_url, for either protocol, of a server that runs the GGUF file in $LLAMA_MODEL."""
    program = shutil.which(os.environ.get("LLAMA_SERVER") or "llama-server")
    model = os.environ.get("LLAMA_MODEL", "")
    if program is None or not os.path.isfile(model):
        pytest.fail("Put llama-server on PATH or in LLAMA_SERVER, and a GGUF file's path in LLAMA_MODEL.", False)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("llama") / "server.log"
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", str(port), "-c", "4096", "-t", "1", "-np", "1"]
    log.with_name("chat.jinja").write_text(TEMPLATE.strip(), encoding="utf-8")
    command += ["--jinja", "--chat-template-file", str(log.with_name("chat.jinja"))]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            _wait_until_healthy(server, f"http://127.0.0.1:{port}/health", log)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _wait_until_healthy(server, url, log):
    deadline = monotonic() + 120
    while monotonic() < deadline:
        try:
            if transport.send("GET", url, headers={}, content=None, deadline=deadline).is_success:
                return
        except TransportError:
            pass
        try:
            server.wait(0.1)
            break
        except subprocess.TimeoutExpired:
            continue
    pytest.fail(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}", False)
