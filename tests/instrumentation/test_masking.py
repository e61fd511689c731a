"""Every kind that the docs name, in every place and under every escaping."""

import html
import json
import string
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import failtrace
from failtrace.core.masking import PLACEHOLDER, Masker
from tests.support.tracing import tracing

TOKEN = "Ab1" * 12
ALPHANUMERIC = string.ascii_letters + string.digits


def drawn(alphabet, size):
    return st.randoms(use_true_random=True).map(lambda rng: "".join(rng.choices(alphabet, k=size)))


def case(templates, secrets):
    """Text with a secret in it, and that secret."""
    return st.tuples(st.sampled_from(templates), secrets).map(lambda t: (t[0].replace("{}", t[1]), t[1]))


tokens = drawn(ALPHANUMERIC, 35).map("7".__add__)
PREFIXES = "sk- sk-proj- sk-ant-api03- AIza ghp_ gho_ github_pat_ glpat- hf_ gsk_ lsv2_pt_ xoxb- sk_live_"
PREFIXES += " whsec_ https://hooks.slack.com/services/T0/B0/"
NAMES = "password dbPassword PGPASSWORD clientSecret private_key SessionToken x-api-key AWS_SECRET_ACCESS_KEY"
FORMS = [
    *(prefix + "{}" for prefix in PREFIXES.split()),
    "Authorization: Bearer {}",
    "authorization: Basic {}==",
    "Authorization: Token {}",
    "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.{}",
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    "GITHUB_TOKEN={}",
    "https://shop.example/?api_key={}&item=lamp",
    "<password>{}</password>",
    "mysql --password {}",
    "curl -s -u admin:{} https://shop.example",
    "Cookie: theme=dark; sid={}",
    "set-cookie: sid={}; Path=/; HttpOnly",
    '{"name": "Cookie", "value": "sid={}"}',
    '{"name":"DB_PASSWORD","value":"{}"}',
    "- name: SHOP_API_KEY\n  value: {}",
    "Server=db;Uid=sa;Pwd={};",
]
ASSIGNMENTS = [name + sign for name in NAMES.split() for sign in ("={}", "   = {}", ": {}", ":** `{}`")]
names = st.sampled_from(NAMES.split())
phrases = st.tuples(drawn(string.ascii_lowercase, 8), st.text(" &\"'\\\\/é,@}", max_size=3)).map(
    lambda parts: (parts[0][::-1] + parts[1] + parts[0], parts[0])
)
secrets = st.one_of(
    case(FORMS, tokens),
    case(ASSIGNMENTS, tokens),
    case(["AKIA{}"], drawn(string.ascii_uppercase + "234567", 16)),
    case(["postgresql://app:{}@db/shop", "redis://:a/b{}@db", "amqp://me@x:p@{}/@db:5672"], tokens),
    case(
        ["DB_PASSWORD={}", "password={}", "user: ann\npassword: {}\nport: 1"],
        drawn(string.ascii_lowercase, 10),
    ),
    st.tuples(names, phrases).map(lambda t: (json.dumps({t[0]: t[1][0]}), t[1][1])),
    st.tuples(names, phrases).map(lambda t: (repr({t[0]: t[1][0]}), t[1][1])),
)
personal = st.one_of(
    case(["{}@example.org", "first.{}+shop@mail.example.co.uk"], drawn(string.ascii_lowercase, 9)),
    case(
        ["+44 20 7946 {}", "(415) 555-{}", "415.555.{}", "020 7946 {}", "+1415555{}", "phone: 415555{}"],
        drawn("3456789", 4),
    ),
    case(
        [
            "0770090{}",
            "17,415-555-{},3",
            "电话+861381234{}谢谢",
            "卡号4111 1111 1111 {}号",
            "7,4111.1111.1111.{},3",
        ],
        drawn("3456789", 4),
    ),
    case(["4111 1111 1111 {}", "3782-822463-1{}"], drawn("3456789", 4)),
    case(["DE89 3704 0044 0532 {} 00", "GB29NWBK6016133192{}"], drawn("6789", 4)),
)
ESCAPES = [
    json.dumps,
    lambda text: json.dumps({"stdout": text}).replace("/", "\\/"),
    lambda text: json.dumps([text]).replace("&", "\\u0026").replace("<", "\\u003c"),
    repr,
]
surroundings = st.tuples(
    st.sampled_from(["", "keys:\n", "see\t", "so (", "é ", "\x1b[32m"]),
    st.sampled_from(["", "\n", " and more", "\r\n# end"]),
    st.sampled_from([str, str, quote, html.escape]),
    st.lists(st.sampled_from(ESCAPES), max_size=3),
)


@settings(max_examples=600)
@given(secrets | personal, surroundings)
@example((repr({"password": "open'\"sesame"}), "sesame"), ("", "", str, [json.dumps]))
@example((json.dumps({"password": "open\\nsesame"}), "sesame"), ("", "", html.escape, []))
def test_nothing_leaks_wherever_it_stands_and_however_it_is_escaped(sample, surrounding):
    (text, secret), (before, after, encode, escapes) = sample, surrounding
    text = encode(before + text + after)
    for escape in escapes:
        text = escape(text)
    masker = Masker(personal=True)
    masked = masker.text(text)

    assert secret not in PLACEHOLDER.sub("", masked)
    assert masker.text(masked) == masked
    assert masker.value({"results": [text]}) == {"results": [masked]}
    if escapes and escapes[-1] is not repr:
        assert type(json.loads(masked)) is type(json.loads(text))


@given(names, phrases)
def test_a_value_under_a_secret_name_has_one_placeholder_in_data_and_in_json_text(name, phrase):
    masker, record = Masker(), {name: phrase[0].replace("\\", ""), "user": "ann"}
    masked = masker.value(record)

    assert PLACEHOLDER.fullmatch(masked[name])
    assert masked["user"] == "ann"
    assert json.loads(masker.text(json.dumps(record))) == masked
    assert json.loads(json.loads(masker.text(json.dumps(json.dumps(record))))) == masked


@pytest.mark.parametrize(
    "record",
    [
        {"http.request.header.cookie": [f"theme=dark; sid={TOKEN}"]},
        {"name": "DB_PASSWORD", "value": TOKEN},
        {"Key": "Cookie", "Value": f"sid={TOKEN}"},
    ],
)
def test_cookies_and_values_beside_their_names_are_masked_alike_in_data_and_in_json_text(record):
    masker = Masker()
    assert TOKEN not in json.dumps(masked := masker.value(record))
    assert json.loads(masker.text(json.dumps(record))) == masked


def test_a_numeric_password_leaves_valid_json():
    assert PLACEHOLDER.fullmatch(json.loads(Masker().text('{"password": 20481024}'))["password"])


def test_a_known_variable_is_masked_when_escaped():
    masker, value = Masker(), 'wJalr/XUtn"FEMI+K7MDENG'
    masker.learn({"SHOP_SECRET": value})

    for text in (value, json.dumps([value]), quote(value, safe="")):
        assert "K7MDENG" not in masker.text(text)


@pytest.mark.parametrize(
    "text",
    [
        "The bearer instruments mature in May.",
        "a risk-adjusted-return-of-twelve-percent",
        "Password: required",
        '{"cookie": "chocolate chip", "name": "max_tokens", "value": "10000000"}',
        "connect(password=password) in PWD=/home/ann. The secret: always soak the beans",
        "OpenAI(api_key=OPENAI_API_KEY, secret=readFromAWSVault())",
        'password = input("Password: ") or getpass("Again: ")',
        "api_key=${OPENAI_API_KEY} token = self.next_token",
        "max_tokens=10000000 at https://shop.example:8443/a@b",
        '{"token": "Hello", "next_page_token": "CiAKGjBpNDd2Nmp2Zml2", "input_tokens": 120345678}',
        '{"properties": {"password": {"type": "string"}}}',
        "On 2027-03-04 09:30:00, 03/04/2027 and 04.03.2027 10:15 it was 1,234,567.89 or 12 345 678 EUR",
        "Order 1234567890 at 1767225600000, +12345678.50, 192.168.100.200, 0.00012345678",
        "v1.20.3, lodash@4.17.21",
        "2021 2022 2023 2024, 3f2b8c1e-4000-4000-8000-123456789012, ISBN 978-0-306-40615-7",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Masker(personal=True).text(text) == text


def test_each_secret_has_its_own_placeholder():
    masked = Masker([r"pin (?P<secret>\d+)"]).value(
        {"api_key": "open sesame", "notes": ["pin 12", "pin 13", "pin 12"]}
    )

    assert PLACEHOLDER.fullmatch(masked["api_key"])
    assert masked["notes"][0] == masked["notes"][2] != masked["notes"][1]
    assert masked["notes"][0].startswith("pin [secret:")


@pytest.mark.parametrize(
    ("kind", "spellings", "other"),
    [
        ("email", ["Ann@Example.org", "ann@example.org", "ann%40example.org"], "anna@example.org"),
        ("phone", ["+44 20 7946 0958", "020 7946 0958", "+44 (0)20 7946-0958"], "020 7946 0959"),
        ("card", ["4111111111111111", 4111111111111111, "4111-1111-1111-1111"], "4111 1111 1111 1112"),
        ("iban", ["BE68 5390 0754 7034", "be68539007547034"], "BE68 5390 0754 7043"),
    ],
)
def test_the_spellings_of_one_personal_value_share_a_placeholder(kind, spellings, other):
    [placeholder] = set(Masker(personal=True).value(spellings))

    assert PLACEHOLDER.fullmatch(placeholder)
    assert placeholder.startswith(f"[{kind}:")
    assert Masker(personal=True).text(other) not in (placeholder, other)
    assert Masker().value(spellings) == spellings


def test_personal_placeholders_are_the_same_in_every_process_with_the_same_key():
    source = "from failtrace.core.masking import Masker; print(Masker(personal=True).text('a@example.org'))"
    elsewhere = subprocess.check_output([sys.executable, "-c", source], text=True).strip()
    keyed = [Masker(personal=True, key="pepper").text(f"a@example.org sk-{TOKEN}") for _ in range(2)]

    assert Masker(personal=True).text("a@example.org") == elsewhere
    assert keyed[0] == keyed[1]
    assert elsewhere not in keyed[0]


def test_mask_personal_reaches_every_part_of_a_run():
    with tracing(mask_personal=True) as traced:
        address = "ann@example.org"
        with failtrace.run(task=f"Mail {address}", conversation=address, metadata={"user": address}) as run:
            run.answer(failtrace.tool("send")(lambda to: {"sent_to": to})(address))
        failtrace.mark(conversation=address, reason=f"{address} got nothing")

    stored = repr(traced.spans())
    assert address not in stored
    assert len(set(found := PLACEHOLDER.findall(stored))) == 1
    assert len(found) == 8


def test_text_that_has_no_spaces_keeps_its_words_around_an_address():
    masker = Masker(personal=True)

    assert masker.text("邮箱是ann@example.org谢谢") == f"邮箱是{masker.text('ann@example.org')}谢谢"
