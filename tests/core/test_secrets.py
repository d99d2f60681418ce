import json
import os
import pickle
import random
import sqlite3
import string
import subprocess
import sys
import zlib
from contextlib import closing

import msgspec
import pytest

from evaltui.core import secrets
from evaltui.observe.signatures import hash_of

_random = random.Random(1)


def noise(length, alphabet=string.ascii_letters + string.digits):
    """Keys are made here, so that no scanner finds one in this file."""
    return "".join(_random.choices(alphabet, k=length - 1)) + "7"


HEX = "0123456789abcdef"
KEYS = [
    f"sk-proj-{noise(30)}_{noise(9)}-{noise(60)}",
    f"sk-ant-api03-{noise(93)}AA",
    f"sk-{noise(32, HEX)}",
    f"sk-or-v1-{noise(64, HEX)}",
    f"sk_live_{noise(24)}",
    f"ghp_{noise(36)}",
    f"github_pat_{noise(22)}_{noise(59)}",
    f"glpat-{noise(20)}",
    f"hf_{noise(34)}",
    f"gsk_{noise(52)}",
    f"xai-{noise(80)}",
    f"xoxb-1234567890-1234567890123-{noise(24)}",
    f"AIza{noise(11)}-{noise(11)}_{noise(11)}",
    f"AKIA{noise(16, string.ascii_uppercase)}",
    f"eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}",
]


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch, tmp_path):
    monkeypatch.setattr(secrets, "_known", ())
    monkeypatch.setattr(secrets, "_known_as_json", ())
    monkeypatch.chdir(tmp_path)


def masked(text):
    """The masked text, which must be the same whether it is masked as text or inside JSON."""
    assert json.loads(secrets.redact_json(msgspec.json.encode([text]))) == [secrets.redact(text)]
    assert secrets.holds_secret(pickle.dumps([text])) == (secrets.redact(text) != text)
    return secrets.redact(text)


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:8])
def test_a_key_is_masked_by_its_shape(key):
    for around in ("{}", "Use {}.", "é\n{}\n", '"{}"', "?k={}&a=1", "k%3D{}", "\x1b[31m{}\x1b[0m", "{0},{0}"):
        assert masked(around.format(key)) == around.format("[redacted]")
    assert secrets.redact_known(key) == key


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("postgresql+psycopg://app:{}@db:5432/x", "p@ss:w0rd!"),
        ("redis://:{}@cache", "word"),
        ("Authorization: Bearer {}", noise(32)),
        ("Authorization: Basic {}", noise(30) + "=="),
        ('{{"api_key": "{}"}}', noise(32, HEX)),
        ("aws_secret_access_key = {}", f"{noise(22)}/{noise(17)}"),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", f"{noise(64)}\n{noise(64)}\nab=="),
    ],
)
def test_a_secret_is_masked_by_what_surrounds_it(around, secret):
    assert masked(around.format(secret)) == around.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        f"task-{noise(32, HEX)} risk-{noise(30)} call_{noise(24)} toolu_01{noise(22)} chatcmpl-{noise(29)}",
        f"123e4567-e89b-12d3-a456-426614174000 {noise(40, HEX)} next_page_token={noise(30)}",
        "sk-learn-question-number-12 sk-Slovakia-Bratislava-2024 hf_hub_download_with_retries_and_backoff",
        "https://example.com:8080/a@b ssh://git@example.com:22 mailto:me@example.com http://a:80 me@b.c",
        "postgres://user:${PASSWORD}@host postgres://user:<password>@host postgres://user:password@localhost",
        "the bearer internationalization_of_it api_key=settings.openai_api_key_name",
        json.dumps({"env:OPENAI_API_KEY": hash_of(b"its value")}),
        "-----BEGIN PRIVATE KEY----- starts such a file",
        noise(200_000, string.ascii_letters + string.digits + "+/"),
    ],
    ids=lambda text: text[:12],
)
def test_ordinary_text_and_ids_stay(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("name", "around", "secret"),
    [
        ("GITHUB_PAT", "{}", "a1b2c3d4e5"),
        ("DB_PASS", "{}", "hunter2"),
        ("MYSQL_PWD", "{}", 'quo"te\\1'),
        ("DB_PASSWORD", "{}", "Schlüssel-1"),
        ("PGPASSWORD", "{}", "correcthorsebattery"),
        ("STRIPE_SECRET_KEY_LIVE", "{}", "live-1234"),
        ("SLACK_TOKEN_PROD", "{}", noise(20)),
        ("DATABASE_URL", "postgres://app:{}@db/x", "Tr0ub4dor"),
        ("STORAGE", "AccountName=shop;AccountKey={};Suffix=net", "Zm9vYmFy12=="),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,x-api-key={}", "abc-12345"),
        ("SLACK_WEBHOOK_URL", "https://example.com/services/T0/{}", noise(24)),
    ],
)
def test_a_variable_is_masked_by_its_name(name, around, secret):
    secrets.register_environment({name: around.format(secret)})
    assert masked(f"It is {secret}.") == "It is [redacted]."
    assert masked(repr([secret])) == "['[redacted]']"
    assert masked(json.dumps([secret])) == '["[redacted]"]'


def test_a_password_is_masked_as_the_driver_decodes_it():
    secrets.register_environment({"DATABASE_URL": "mysql://app:p%40ss%2Fword@db"})
    assert masked("p@ss/word") == "[redacted]"


def test_settings_that_only_sound_secret_stay(tmp_path):
    settings = {
        "TOKEN_ENCODING": "cl100k_base",
        "TOKENIZER": "bert-base-uncased",
        "API_KEY_HEADER": "X-Api-Key",
        "SECRET_NAME": "prod/openai",
        "PASS_THRESHOLD": "0.850000",
        "BYPASS": "example.com",
        "SORT_KEY": "created_at",
        "DB_PASSWORD": "postgres",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path),
    }
    secrets.register_environment(settings)
    assert masked(repr(settings)) == repr(settings)


AGENT = """
import os
from dotenv import dotenv_values, load_dotenv
from evaltui import Suite, checks

early = dotenv_values(os.path.join(os.path.dirname(__file__), "prod.env"))

def agent(question):
    load_dotenv("config/late")
    late = dotenv_values("config/.env.local")
    values = [*early.values(), *late.values(), os.environ.pop("DB_PASS"), os.environ["DATABASE_URL"]]
    said = " ".join([*values, "ghp_" + "Leak5" * 8, os.environ["DATABASE_URL"][15:24]])
    print(said)
    if question == "raise":
        raise ValueError(said)
    return said

suite = Suite(
    data=[{"input": "say"}, {"input": "raise"}], target=agent, concurrency=1,
    gates=[checks.includes("ghp_" + "Leak5" * 8), checks.equals("nothing")],
)
"""


@pytest.fixture
def leaky(project):
    project.write("evals/leaky_suite.py", AGENT)
    project.write("evals/prod.env", "export MISTRAL_API_KEY='one-Leak1' # ours")
    project.write("config/.env.local", "GITHUB_PAT=two-Leak2 # theirs")
    project.write("config/late", "DB_PASS=Leak3!")
    project.environment["DATABASE_URL"] = "postgres://app:four-Leak@db/shop"
    return project


def stored_text(folder):
    for path in folder.iterdir():
        yield path.read_text("latin-1")
    with closing(sqlite3.connect(folder / "history.db")) as history:
        for (packed,) in history.execute("SELECT items FROM batches UNION SELECT plan FROM results"):
            yield zlib.decompress(packed).decode()


def python(project, *arguments):
    finished = subprocess.run(
        [sys.executable, *arguments], cwd=project.root, env=project.environment, capture_output=True, text=True
    )
    return finished.stdout + finished.stderr


def assert_masked(text):
    assert "[redacted]" in text and "Leak" not in text.replace('"Leak5" * 8', "") and "leak5" not in text


def test_no_report_and_no_stored_file_holds_a_secret(leaky):
    leaky.environment |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(leaky.outside / "summary.md")}
    finished = leaky.run("--junit", "out.xml", "--markdown", "out.md")
    assert "::error" in finished.text
    assert [result["score"] for result in finished.suite["items"][0]["results"].values()] == [1, 0]
    reports = [path.read_text() for path in (*leaky.root.glob("out.*"), leaky.outside / "summary.md")]
    stored = "".join(stored_text(leaky.root / ".evaltui"))
    for text in (
        finished.text,
        leaky.command("show", "-k", "a", "--full").text,
        str(finished.report),
        stored,
        *reports,
    ):
        assert_masked(text.replace("&quot;", '"').replace('\\"', '"'))


def test_run_evals_returns_no_secret(leaky):
    program = "from leaky_suite import suite\nimport evaltui\nprint(evaltui.run_evals_sync(suite).items)"
    leaky.edit("evals/leaky_suite.py", "print(said)", "")
    assert_masked(python(leaky, leaky.write("evals/main.py", program)))


def test_run_evals_masks_a_key_that_was_read_before_evaltui_was_imported(project):
    (project.outside / "prod.env").write_text(
        "VENDOR_API_KEY=one-Leak1\nCRM_TOKEN=twoLeak2twoLeak2\nDB_PASSWORD=Leak3!"
    )
    program = """
        from dotenv import dotenv_values
        settings = dotenv_values("../prod.env")
        token, api_key = settings.pop("CRM_TOKEN"), settings.pop("VENDOR_API_KEY")
        import evaltui
        def main(key):
            answer = lambda _: f"{key} {token} {api_key} {settings}"
            gates = [evaltui.checks.includes("P")]
            print(evaltui.run_evals_sync(data=[{"input": "a"}], target=answer, gates=gates).items)
        main("Paris-2024")
    """
    shown = python(project, project.write("main.py", program))
    assert_masked(shown)
    assert "Paris-2024" in shown


def test_pytest_shows_no_secret(leaky):
    assert_masked(python(leaky, "-m", "pytest", "-p", "no:cacheprovider", "--evaltui", "evals/leaky_suite.py"))


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_a_named_pipe_is_left_for_the_suite_to_read(tmp_path):
    os.mkfifo(tmp_path / ".env")
    secrets.register_environment({"A_KEY": "abc-12345"})  # opening the pipe would block for ever
    assert masked("abc-12345") == "[redacted]"
