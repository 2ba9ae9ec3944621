import json

import pytest

from agents.masking import Masker, Setting, masker_for
from agents.settings_files import settings_in
from agents.text import MASK

SECRET = 'pä"ss\\word\n123'


def test_a_secret_is_masked_in_keys_and_values_at_any_depth():
    masked = Masker([SECRET]).within({SECRET: [{"name": f"x {SECRET}"}, 1, None]})
    assert masked == {MASK: [{"name": f"x {MASK}"}, 1, None]}


def test_a_secret_that_a_command_printed_as_json_is_masked():
    printed = f"{json.dumps(SECRET)} {json.dumps(SECRET, ensure_ascii=False)}"
    assert Masker([SECRET])(printed) == f'"{MASK}" "{MASK}"'


@pytest.fixture
def mask_of(tmp_path):
    def of(files, base="", **variables):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        found = [*settings_in(tmp_path, files), *(Setting(*each) for each in variables.items())]
        return masker_for([], found, tmp_path, lambda texts: base)

    return of


KEY = "-----BEGIN PRIVATE KEY-----\nMadeUpLineOne111\nMadeUpLineTwo222\n-----END PRIVATE KEY-----"
ONE, TWO = "made-up-1", "made-up-2"


@pytest.mark.parametrize(
    ("name", "text", "secrets"),
    [
        (".env", f"DSN=\nPASSWORD={ONE}\n", [ONE]),
        (".env", "TOKEN=made#up#1 # staging\n", ["made#up#1"]),
        (".env", "export TOKEN = 'made # up' # staging\n", ["made # up"]),
        (".env", f'\ufeffTOKEN="{ONE}"\r\n  password: {TWO} \r\n', [ONE, TWO]),
        (".env", f'SIGNER="{KEY}"\nNEXT={ONE}', ["MadeUpLineOne111", "MadeUpLineTwo222", ONE]),
        (".env", "DATABASE_URL=mysql://app:p%40ss-made@db.example/a", ["p%40ss-made", "p@ss-made"]),
        (".env", "SENTRY_DSN=https://0123abcd4567@o1.example/2", ["0123abcd4567"]),
        (".env", "ALERTS=https://hooks.example/T1/made-up", ["https://hooks.example/T1/made-up"]),
        (".env", "DB_PASS=twelveletter\nMYSQL_PWD=12345678", ["twelveletter", "12345678"]),
        (".env", f"# STRIPE_SECRET={ONE}\n#ALERTS='{TWO}' # live", [ONE, TWO]),
        (
            ".env",
            f"A=https://a.example/T1/B2/MadeUp0123456789?key={ONE}",
            ["MadeUp0123456789", ONE],
        ),
        (".env", f"DB=Server=db;User Id=sa;Password={ONE};", [ONE]),
        ("a.py", f'DB["a"]["PASSWORD"] = "{ONE}"\nKEY: str = (\n    "{TWO}"\n)', [ONE, TWO]),
        ("a.php", f"define('DB_PASSWORD', '{ONE}'); $a = ['token' => '{TWO}'];", [ONE, TWO]),
        ("a.properties", f"a.login {ONE}\nb=made-\\\n  up-2", [ONE, TWO]),
        ("a.json", json.dumps({"db": [{"login": ONE, "k": KEY}]}), [ONE, "MadeUpLineTwo222"]),
        ("a.json", f'{{\n  // with a comment\n  "login": "{ONE}",\n}}', [ONE]),
        ("a.yml", f"db:\n  login: !vault {ONE}\n  pem: |\n    {TWO}\n", [ONE, TWO]),
        ("a.toml", f"[db]\nlogin = '''{ONE}'''", [ONE]),
        (".npmrc", f"//registry.example/:_authToken={ONE}==", [f"{ONE}=="]),
        ("a.properties", f"a.b.password={ONE}\na.b.login: {TWO}", [ONE, TWO]),
        ("settings.xml", f"<s><server><password>{ONE}</password></server></s>", [ONE]),
        (".netrc", f"machine a.example login me password {ONE}", [ONE]),
        (".pgpass", "localhost:5432:*:me:made:up-1", ["made:up-1"]),
        ("master.key", "0123456789abcdef\n", ["0123456789abcdef"]),
        ("signer.pem", KEY, ["MadeUpLineTwo222"]),
        ("local_settings.py", f'DB = {{\n    "LOGIN": "{ONE}",\n}}', [ONE]),
    ],
)
def test_secrets_are_read_from_a_copied_file_as_people_write_it(mask_of, name, text, secrets):
    mask = mask_of({name: text})
    assert {mask(f"It is {secret} here.") for secret in secrets} == {f"It is {MASK} here."}


@pytest.mark.parametrize(
    ("setting", "elsewhere"),
    [
        ("NODE_ENV=development", 'In development, NODE_ENV === "development"'),
        ("DB_PASS=hunter2", "hunter2 is a word"),
        ("POSTGRES_PASSWORD=postgres", "image: postgres:16"),
        ("AUTH_MODE=disabled", "<button disabled>"),
        ("TZ=Europe/London", "Show dates in Europe/London"),
        ("NEXTAUTH_URL=http://localhost:3000/api/v1", "Open http://localhost:3000/api/v1"),
        ("REDIS_URL=redis://localhost:6379/0", "Connects to redis://localhost:6379/0"),
    ],
)
def test_an_ordinary_value_is_masked_only_beside_its_name(mask_of, setting, elsewhere):
    mask, (name, value) = mask_of({".env": setting}), setting.split("=")
    assert mask(f'{setting} {{"{name}": "{value}"}}') == f'{name}={MASK} {{"{name}": "{MASK}"}}'
    assert (mask(elsewhere), list(mask.found_in(elsewhere))) == (elsewhere, [])


def test_a_usual_mode_may_be_written_beside_its_name(mask_of):
    text = "NODE_ENV=development\nLOGIN=twelveletter"
    assert list(mask_of({".env": text}).found_in(text)) == ["LOGIN=twelveletter"]


def test_a_reference_to_another_variable_is_no_secret(mask_of):
    mask = mask_of({".env": "URL=postgres://${DB_USER}:${DB_PASSWORD}@db/app"})
    assert list(mask.found_in("DB_PASSWORD: ${DB_PASSWORD}")) == []


def test_a_short_password_is_masked_in_its_url_and_as_a_default(mask_of):
    mask = mask_of({".env": "DB_PASS=hunter2\nURL=amqp://app:s3cr3t@mq.example"})
    assert "hunter2" not in mask('getenv("DB_PASS", "hunter2")')
    assert "s3cr3t" not in mask("amqps://app:s3cr3t@other.example")


def test_numbers_booleans_paths_and_what_the_base_contains_are_left_alone(mask_of):
    text = "PORT=8000\nWAIT=123456789\nDEBUG=true\nSELF=./.env\nNAME=acme-shop\nDB_PASS=postgres"
    assert mask_of({".env": text}, base="acme-shop runs on postgres.")(text) == text


def test_what_has_a_secrets_name_and_looks_like_one_stays_masked_though_the_base_has_it(mask_of):
    assert mask_of({}, base=ONE, API_KEY=ONE)(ONE) == MASK


def test_of_an_index_only_the_credentials_count(mask_of):
    files = {".npmrc": "registry=https://npm.example/all/"}
    mask = mask_of(files, PIP_INDEX_URL=f"https://me:{ONE}@index.example/simple")
    assert mask(f"https://me:{ONE}@index.example/simple https://npm.example/all/a.tgz") == (
        f"https://me:{MASK}@index.example/simple https://npm.example/all/a.tgz"
    )
    assert mask("Basic bWU6bWFkZS11cC0x") == f"Basic {MASK}"


def test_in_copied_data_only_names_and_urls_tell_a_secret(mask_of):
    rows = [{"title": f"Product no. {number}"} for number in range(2000)]
    files = {"data.json": json.dumps([*rows, {"token": ONE}]), ".env": f"A={TWO}"}
    assert mask_of(files)(f"Product no. 7 {ONE} {TWO}") == f"Product no. 7 {MASK} {MASK}"
