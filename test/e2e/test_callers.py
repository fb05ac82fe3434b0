"""`callers` and `http` through `callgate check`, with tokens from a real JOSE library."""

import base64
import hmac
import json
import re
import shlex
import subprocess
import time

import pytest

from calls import good, wrong_type
from host import CALLGATE, GUEST, PATIENCE_S, ROOT
from offline_rules import request, results
from rig import NATIVE
from shop import example, section, write_policy

PAGE = "callers.md"
ISSUER, AUDIENCE = "https://login.example.com", "https://mcp.example.com"


@pytest.mark.parametrize("heading", ["Roles", "Origin and Host", "Headers"])
def test_documented_example(heading, tmp_path):
    rows = re.findall(r"^\| `(--.*)` \| `(.*)` \|$", section(PAGE, heading), re.M)
    assert rows
    for options, outcome in rows:
        policy, options = example(PAGE, heading), shlex.split(options)
        assert results(tmp_path, policy, [("refund", {})], options=options) == [outcome], options


def ask_issuer(**order):
    if GUEST:
        pytest.skip("Node starts too slowly under emulation")
    command = ["node", ROOT / "test/clients/issuer.mjs", json.dumps(order)]
    return json.loads(subprocess.check_output(command, timeout=PATIENCE_S))


@pytest.fixture(scope="module")
def keys():
    """By algorithm."""
    shared = ask_issuer(generate="RS256", bits=2048)
    return {
        **dict.fromkeys(("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"), shared),
        **{name: ask_issuer(generate=name) for name in ("ES256", "ES384", "EdDSA", "HS256")},
    }


def sign(payload, key, algorithm, header=()):
    return ask_issuer(key=key["private"], header=dict(header, alg=algorithm), claims=payload)


def jwk(key, **members):
    return {**key["public"], **members}


def pem(key):
    return key["pem"]


def claims(**changes):
    usual = {"iss": ISSUER, "aud": AUDIENCE, "sub": "kim", "exp": time.time() + 600}
    return {name: value for name, value in {**usual, **changes}.items() if value is not None}


def check(directory, key_file, *headers, policy=None, command=("check",)):
    (directory / "issuer.jwks").write_text(key_file)
    (directory / "tools").write_text('[{"name": "refund", "inputSchema": {}}]')
    (directory / "policy").write_text(example(PAGE, "Tokens") + (policy or ""))
    options = [f"--header={header}" for header in headers]
    return subprocess.run(
        [CALLGATE, *command, "--policy=policy", "--tools=tools", *options],
        input=request("refund", {}),
        capture_output=True,
        cwd=directory,
        timeout=PATIENCE_S,
    )


def record_for(directory, key_file, token, **details):
    done = check(directory, key_file, f"Authorization: Bearer {token}", **details)
    assert token.encode() not in done.stdout + done.stderr
    return json.loads(done.stdout)


def test_every_algorithm_verifies(tmp_path, keys):
    key_set = json.dumps({"keys": [jwk(key) for key in keys.values()]})
    pems = "".join(pem(key) for name, key in keys.items() if name != "HS256")
    for algorithm, key in keys.items():
        token = sign(claims(), key, algorithm)
        head, _, signature = token.split(".")
        forged = f"{head}.{sign(claims(sub='root'), key, algorithm).split('.')[1]}.{signature}"
        for key_file in [key_set] if algorithm == "HS256" else [key_set, pems]:
            real, fake = (record_for(tmp_path, key_file, text) for text in (token, forged))
            assert (real["verdict"], real["caller"]) == ("allow", "jwt:kim"), algorithm
            assert (fake["rule"], fake["caller"]) == ("caller.unverified", "127.0.0.1"), algorithm
            assert real["caller_verified"] and not fake["caller_verified"]


@pytest.mark.parametrize(
    "changes, reason",
    [
        ({"exp": 1}, "expired"),
        ({"exp": None}, "no time of expiry"),
        ({"exp": "9999999999"}, "no time of expiry"),
        ({"nbf": 1e11}, "not valid yet"),
        ({"iss": ISSUER + ".evil.test"}, "another issuer"),
        ({"aud": ["other"]}, "another audience"),
        ({"aud": None}, "another audience"),
        ({"sub": ""}, "lacks the claim"),
        ({"aud": ["other", AUDIENCE]}, None),
    ],
)
def test_claims_are_checked(tmp_path, keys, changes, reason):
    token = sign(claims(**changes), keys["ES256"], "ES256")
    record = record_for(tmp_path, pem(keys["ES256"]), token)
    assert reason in record["reason"] if reason else record["verdict"] == "allow"


def test_clocks_may_differ_a_little(tmp_path, keys):
    for age, verdict in [(30, "allow"), (90, "deny")]:
        token = sign(claims(exp=time.time() - age), keys["ES256"], "ES256")
        assert record_for(tmp_path, pem(keys["ES256"]), token)["verdict"] == verdict


def test_a_token_cannot_choose_how_it_is_checked(tmp_path, keys):
    def encoded(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    def unsigned(algorithm):
        return ".".join(encoded(json.dumps(p).encode()) for p in ({"alg": algorithm}, claims()))

    key = keys["RS256"]
    public_as_secret = hmac.digest(pem(key).encode(), unsigned("HS256").encode(), "sha256")
    bound = json.dumps(jwk(key, alg="RS256", kid="a"))
    for key_file, token in [
        (pem(key), unsigned("none") + "."),
        (pem(key), f"{unsigned('HS256')}.{encoded(public_as_secret)}"),
        (pem(key), sign(claims(), key, "RS256", {"crit": ["b64"], "b64": True})),
        (
            pem(key),
            sign(claims(), keys["ES256"], "ES256", {"jwk": jwk(keys["ES256"])}),
        ),
        (bound, sign(claims(), key, "PS256")),
        (bound, sign(claims(), key, "RS256", {"kid": "b"})),
    ]:
        assert record_for(tmp_path, key_file, token)["rule"] == "caller.unverified"
    token = sign(claims(), key, "RS256", {"kid": "a"})
    assert record_for(tmp_path, bound, token)["verdict"] == "allow"
    assert check(tmp_path, bound, *[f"Authorization: Bearer {token}"] * 2).returncode == 1


@pytest.mark.parametrize(
    "condition, held, lacking",
    [
        ("groups: ops", {"groups": ["dev", "ops"]}, {"groups": "dev ops"}),
        ("scope: 'mcp:*'", {"scope": "openid mcp:write"}, {"scope": "openid x-mcp:write"}),
        ("/realm/roles: [a, b]", {"realm": {"roles": ["b"]}}, {"roles": ["b"]}),
        ("sub: kim, admin: true", {"admin": True}, {"admin": False}),
    ],
)
def test_roles_match_claims(tmp_path, keys, condition, held, lacking):
    policy = (
        f"roles: {{operator: {{remote: {{claims: {{{condition}}}}}}}}}\n"
        "servers: [{name: shop, tools: {refund: {roles: operator}}}]\n"
    )
    for changes, rule in [(held, None), (lacking, "role.missing")]:
        token = sign(claims(**changes), keys["EdDSA"], "EdDSA")
        assert record_for(tmp_path, pem(keys["EdDSA"]), token, policy=policy).get("rule") == rule


def test_unusable_keys_are_a_load_error(tmp_path, keys):
    weak = pem(ask_issuer(generate="RS256", bits=1024))
    for_encryption = json.dumps(jwk(keys["RS256"], use="enc"))
    for key_file in ("", "{}", weak, for_encryption, '{"kty": "oct", "k": "c2hvcnQ"}'):
        done = check(tmp_path, key_file)
        assert done.returncode == 2 and b"policy:3: issuer.jwks has no key" in done.stderr


@pytest.mark.gate
def test_confined_engine_loads_the_keys_and_stdio_is_unaffected(rig, keys):
    key_file = rig.file("keys.json", {"keys": [jwk(key) for key in keys.values()]})
    policy = example(PAGE, "Tokens").replace("issuer.jwks", str(key_file))
    server = rig.run([NATIVE], "--policy", write_policy(rig, policy))
    calls = [good(), wrong_type()]
    server.call(*calls)
    server.verify()
    assert [rig.record(call.id)["verdict"] for call in calls] == ["allow", "deny"]


def test_explain_shows_the_http_rules(tmp_path, keys):
    policy = "presets: baseline\nhttp: {hosts: localhost}\n"
    done = check(tmp_path, pem(keys["ES256"]), policy=policy, command=("explain", "refund"))
    for line in (
        r"unverified: deny +# policy:4",
        r"hosts: localhost +# policy:6",
        "rebinding: deny",
    ):
        assert re.search(line, done.stdout.decode())


@pytest.mark.parametrize("option", ["--header=Bearer abc", "--peer=localhost", "--peer=uid:"])
def test_bad_http_options(tmp_path, keys, option):
    done = check(tmp_path, pem(keys["ES256"]), command=("check", option))
    assert done.returncode == 2 and option.partition("=")[0].encode() in done.stderr
