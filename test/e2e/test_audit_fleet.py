"""How `callgate audit` merges inventories."""

import json
import subprocess

import pytest

from audit_rig import POOR, SOUND, audit, inventory, report, saved, server
from host import PATIENCE_S, ROOT


def by_name(found):
    return {each["name"]: each for each in found["servers"]}


def test_replicas_are_one_server(tmp_path):
    counts = {"allowed": 5, "refused": 2, "would_refuse": 1, "rules": {"schema.type": 3}}
    nodes = [
        inventory(f"n{n}", server(pod=f"weather-{n}", **counts), server("mail")) for n in (10, 9)
    ]
    found = report(*saved(tmp_path, *nodes))

    weather = by_name(found)["tools/weather"]
    assert (weather["running"], weather["grade"], weather["differs"]) == (2, "A", [])
    assert (weather["allowed"], weather["refused"], weather["would_refuse"]) == (10, 4, 2)
    assert weather["rules"] == {"schema.type": 6}
    (variant,) = weather["variants"]
    assert [replica["pod"] for replica in variant["replicas"]] == ["weather-9", "weather-10"]
    assert len(found["definitions"]) == 1
    assert [found["summary"][key] for key in ("servers", "running", "nodes")] == [2, 4, 2]


def test_servers_of_one_name_are_told_apart(tmp_path):
    alone = dict.fromkeys(["container", "pod", "namespace", "owner"])
    servers = [server(), server(container="side"), server(namespace="test"), server(**alone)]
    assert set(by_name(report(*saved(tmp_path, inventory("n", *servers))))) == {
        "tools/weather (app)",
        "tools/weather (side)",
        "test/weather",
        "/srv/main.js",
    }


def test_the_worst_replica_sets_the_grade_and_is_pointed_out(tmp_path):
    changed = [{**SOUND, "description": "Now returns the forecast of a whole week."}, POOR]
    odd = server(image="weather:2", definitions="x", drift=[{"tool": "run_shell", "kind": "added"}])
    nodes = [inventory("odd", odd, definitions={"x": changed})]
    fleet = saved(tmp_path, *nodes, *(inventory(name, server()) for name in "ab"))
    found = report(*fleet)

    (weather,) = found["servers"]
    usual, other = weather["variants"]
    assert weather["differs"] == ["tools", "image"] and len(usual["replicas"]) == 2
    assert weather["definitions"] == other["definitions"] != usual["definitions"]
    assert weather["drift"] == [{"tool": "run_shell", "kind": "added", "replicas": 1}]
    text = audit(*fleet).stdout
    assert "2 on a, b: A 100; image weather:1\n    1 on odd: " in text
    assert "image weather:2; get_forecast (changed), run_shell (added)\n" in text


@pytest.mark.parametrize(
    ("members", "differs"),
    [
        ({"mode": "audit"}, ["mode"]),
        ({"named": False}, ["entry"]),
        ({"server": "other"}, ["entry"]),
        ({"tls": True}, ["tls"]),
        ({"protocol_version": "2024-11-05"}, ["protocol_version"]),
        ({"image": None, "definitions": None, "protocol_version": None}, []),
    ],
    ids=str,
)
def test_what_counts_as_a_difference(tmp_path, members, differs):
    usual = {"protocol_version": "2025-11-25"}
    nodes = [inventory("a", server(**usual)), inventory("b", server(**{**usual, **members}))]
    assert report(*saved(tmp_path, *nodes))["servers"][0]["differs"] == differs


def test_definitions_are_known_by_content_and_not_by_their_key(tmp_path):
    respelt = [dict(reversed(POOR.items())), SOUND]
    found = report(
        *saved(
            tmp_path,
            inventory("a", server(definitions="both"), server("mail")),
            inventory("b", server(definitions="x"), definitions={"x": respelt}),
            inventory("c", server("liar"), definitions={"sound": [POOR]}),
        )
    )
    servers = by_name(found)
    assert len(found["definitions"]) == 3 and len(servers["tools/weather"]["variants"]) == 1
    assert (servers["tools/mail"]["grade"], servers["tools/liar"]["grade"]) == ("A", "F")


def test_ended_servers_count_only_where_none_runs(tmp_path):
    ended = {"ended": 3, "definitions": "poor", "refused": 2}
    fleet = saved(tmp_path, inventory("n", server(), server(**ended), server("job", **ended)))
    servers = by_name(report(*fleet))
    keys = ["grade", "running", "ended", "refused", "differs"]
    assert [servers["tools/weather"][key] for key in keys] == ["A", 1, 3, 2, []]
    assert [servers["tools/job"][key] for key in keys] == ["F", 0, 3, 2, []]


@pytest.mark.parametrize("order", [1, -1])
def test_a_node_that_is_read_twice_counts_once(tmp_path, order):
    older = inventory("n", server(refused=1), server(refused=1))
    newer = inventory("n", server(refused=5), server(refused=5), time="2026-01-02T04:00:00Z")
    (weather,) = report(*saved(tmp_path, *[older, newer][::order]))["servers"]
    assert (weather["running"], weather["refused"]) == (2, 10)


def test_text_shows_what_needs_attention(tmp_path):
    servers = [
        server("stray", named=False, mode="audit", would_refuse=4, rules={"url.private": 4}),
        server("java", definitions=None, not_covered={"uncovered.tls": 3}),
    ]
    nodes = [
        inventory("a", *servers, losses={"read.lost": 7}, policy_hash="1"),
        inventory("b", server(definitions="poor"), policy_hash="2"),
    ]
    fleet = saved(tmp_path, *nodes)
    text = audit(*fleet).stdout
    rows = [line.split() for line in text.splitlines()[1:4]]
    assert [row[0] for row in rows] == ["F", "A", "?"]
    assert "no-policy" in rows[1] and "uncovered,ungraded" in rows[2]
    for line in [
        "tools/stray: url.private=4",
        "tools/java: uncovered.tls=3",
        "tools/java: no list of tools is known, for 1 replica on a",
        "a: read.lost=7",
        "the agents have 2 different policies",
        "the oldest inventory is from 2026-01-02T03:04:05Z",
    ]:
        assert f"{line}\n" in text
    assert "Fix: " not in text and "Fix: " in audit("--findings", *fleet).stdout


def test_a_replica_without_a_list_does_not_pass(tmp_path):
    fleet = saved(tmp_path, inventory("a", server()), inventory("b", server(definitions=None)))
    gate = [*fleet, "--fail-under", "A"]
    assert audit(*gate).returncode == audit(*gate, "--allow-unread").returncode == 1
    done = audit(*gate, "--allow-ungraded")
    assert done.returncode == 0 and "1 server not graded" in done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("damaged", "status", "problem"),
    [
        ([], "failed", "not an inventory"),
        (inventory("b", servers_omitted=3), "partial", "left out 3 of its servers"),
        (inventory("b", server(refused="1")), "partial", "/servers/0/refused is not a count"),
        (inventory("b", server(refused=-1)), "partial", "/servers/0/refused is not a count"),
        (inventory("b", server(named="no")), "partial", "/servers/0/named is not true or false"),
        (inventory("b", server(), 7), "partial", "/servers/1 is not an object"),
        (inventory("b", server(drift=[1])), "partial", "/servers/0/drift is not an array of"),
        (inventory("b", time="noon"), "partial", "/time is not a time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_inventory_does_not_pass(tmp_path, damaged, status, problem):
    gate = [*saved(tmp_path, inventory("a", server()), damaged), "--fail-under", "A"]
    done = audit(*gate, "--allow-ungraded")
    assert done.returncode == 1 and problem in done.stdout
    found = report(*gate, "--allow-unread")
    assert [source["status"] for source in found["sources"]] == ["read", status]


def test_missing_definitions_leave_a_server_ungraded(tmp_path):
    found = report(*saved(tmp_path, inventory("n", server(definitions="absent"))))
    assert found["servers"][0]["ungraded"] == 1 and found["sources"][0]["status"] == "partial"


def test_a_later_agent_may_add_members(tmp_path):
    content = inventory("n", server(colour=["red"], address=None), weather={"wind": 3})
    assert report(*saved(tmp_path, content), "--fail-under", "A")["verdict"]["passed"]


def test_inventories_one_a_line_or_indented(tmp_path):
    lines = [json.dumps(inventory(name, server())) for name in "ab"]
    (tmp_path / "all.jsonl").write_text("\r\n".join([*lines, "{", ""]))
    (tmp_path / "c.JSON").write_text("\ufeff" + json.dumps(inventory("c", server()), indent=0))
    (tmp_path / "notes.txt").write_text("not read")
    found = report("--inventory", ".", "--inventory", "-", cwd=tmp_path, input=lines[0])
    assert {source["name"]: source.get("node") for source in found["sources"]} == {
        "./all.jsonl:1": "a",
        "./all.jsonl:2": "b",
        "./all.jsonl:3": None,
        "./c.JSON": "c",
        "stdin": "a",
    }
    assert found["summary"]["running"] == 3


def test_a_simulated_fleet_adds_up_in_any_order():
    script = f"""import {{ inventoryOf }} from "{(ROOT / "tools/bench/fleet.mjs").as_uri()}";
        for (let node = 0; node < 20; node++)
            process.stdout.write(inventoryOf({{ servers: 25, workloads: 60 }}, node));"""
    command = ["node", "--input-type=module", "-e", script]
    lines = subprocess.check_output(command, text=True, timeout=PATIENCE_S).splitlines()
    servers = [each for line in lines for each in json.loads(line)["servers"]]
    found, backwards = (report("--inventory", "-", input="\n".join(lines[::s])) for s in (1, -1))

    summary = found["summary"]
    assert (summary["servers"], summary["running"], summary["nodes"]) == (60, 500, 20)
    assert summary["refused"] == sum(each["refused"] for each in servers) > 0
    assert summary["drifted"] == len({each["owner"] for each in servers if each["drift"]}) > 0
    assert summary["unnamed"] == len({each["owner"] for each in servers if not each["named"]}) > 0
    assert backwards["summary"] == summary and backwards["definitions"] == found["definitions"]
    assert list(by_name(backwards)) == list(by_name(found))
