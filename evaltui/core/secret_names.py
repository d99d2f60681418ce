"""Finds the secrets among named values, such as environment variables, by their names."""

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

from evaltui.core.lazy import lazy_pattern

_ENDS_LIKE_A_KEY = re.compile(r"(KEY|TOKEN|SECRET|CREDENTIAL|(^|_)(PAT|AUTH|COOKIE|SIG))S?(_\d+)?$")
_ENDS_LIKE_A_PASSWORD = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|(^|_)PASS|_PWD?)S?(_\d+)?$")
_NAMES_A_SECRET = re.compile(r"API_?KEY|SECRET|PASSW")
_MAY_NAME_A_SECRET = re.compile(r"(^|_)(KEY|TOKEN|PASS|PAT|AUTH|CREDENTIAL)S?_")
_DESCRIBES_A_SECRET = lazy_pattern(
    r"_(ID|NAME|ARN|URL|URI|HOST|ENDPOINT|PATH|FILE|DIR|SOCK|TYPE|HEADER|PREFIX|VERSION|REGION|MODEL|ENV|VAR)S?$"
)
_RANDOM_PART = lazy_pattern(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{12}")
# Values such as "ollama" and "created_at" are too like ordinary text to mask wherever they occur.
_PLACEHOLDER = lazy_pattern(r"[a-z]{,14}|(?=.*_)[a-z_]{,20}|[\d.]+")
_PASSWORD_IN_ADDRESS = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
_SETTING = re.compile(r"([\w-]+)=(?:Bearer |Basic )?([^;&,\s]+)")  # in a query or a connection string
_ASSIGNMENT = lazy_pattern(r"""^[ \t]*(?:export +)?([\w.-]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(.*))""", re.MULTILINE)
_SECRETS_FILE = re.compile(r"\.env(rc|[._-].*)?|.*\.env|secrets\.toml|credentials")
_SECRET_FIELD = lazy_pattern(
    r"(?<![a-z])(auth|key|token|secret|passw|cookie|credential|signature)|(key|token|secret)$|^(sig|code)$",
    re.IGNORECASE,
)


def is_secret_field(name: str) -> bool:
    """Whether a header or a query parameter of this name holds a secret."""
    return _SECRET_FIELD.search(name) is not None


def is_secrets_file(name: str) -> bool:
    """Whether a file of this name holds secrets in `NAME=value` lines, as `.env.local` does."""
    return _SECRETS_FILE.fullmatch(name) is not None and not name.endswith((".example", ".sample", ".template"))


def is_maskable(value: str, shortest: int = 8) -> bool:
    """Whether a secret is unlike enough to ordinary text to be masked wherever it occurs."""
    return len(value) >= shortest and not _PLACEHOLDER.fullmatch(value)


def is_key_in_code(name: str, value: str) -> bool:
    """Whether a Python variable may hold a secret. `key` and `token` are everyday names there, so more is needed."""
    is_one_word = len(value) < 1000 and " " not in value
    return is_one_word and bool(_NAMES_A_SECRET.search(name.upper()) or "://" in value or _RANDOM_PART.search(value))


def assignments(text: str) -> Iterator[tuple[str, str]]:
    """Yield the names and values in a secrets file. python-dotenv cannot be imported while items run."""
    for name, double_quoted, single_quoted, bare in _ASSIGNMENT.findall(text):
        yield name, double_quoted.replace("\\n", "\n") or single_quoted or re.split(r"\s#", bare)[0]


@lru_cache(maxsize=1024)  # a worker looks through its environment after each load
def secrets_in(name: str, value: str) -> tuple[str, ...]:
    """Return the value if the name marks it as a secret, and the passwords and keys inside it."""
    return tuple(_secrets_in(name, value))


def _secrets_in(name: str, value: str) -> Iterator[str]:
    for inner_name, inner_value in ((name, value.strip()), *_SETTING.findall(value)):
        if _is_secret(inner_name, inner_value):
            yield inner_value
    for password in _PASSWORD_IN_ADDRESS.findall(value):
        yield from (form for form in (password, unquote(password)) if is_maskable(form, 6))
    if "WEBHOOK" in name.upper() and "://" in value and _RANDOM_PART.search(token := value.rpartition("/")[2]):
        yield token


def _is_secret(name: str, value: str) -> bool:
    name = name.upper().replace("-", "_").replace(".", "_")
    if _ENDS_LIKE_A_PASSWORD.search(name):
        return is_maskable(value, 6)
    if _ENDS_LIKE_A_KEY.search(name):
        return is_maskable(value)
    if _NAMES_A_SECRET.search(name):
        return is_maskable(value) and not _DESCRIBES_A_SECRET.search(name)
    # TOKEN_PROD is a secret and TOKEN_ENCODING is not, so the value decides.
    return bool(_MAY_NAME_A_SECRET.search(name) and not _DESCRIBES_A_SECRET.search(name) and _RANDOM_PART.search(value))
