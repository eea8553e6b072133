import json
import re
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import roadsentry
from roadsentry.detection.bundle import bundle_hash, save_bundle
from roadsentry.errors import SettingsError
from roadsentry.service import bodies, connections, schemas, server, sessions
from roadsentry.service.app import create_app
from roadsentry.service.champion import Champion
from tests.browser import browser  # noqa: F401
from tests.detection.samples import DOMAINS, ROADSENTRY, sample, until

TOKEN = "a-secret-of-some-length"


def open_service(domain, token=None, **options):
    opened = sessions.Sessions(
        Champion(str(sample(domain).bundle)), lambda incident: None, **options
    )
    return TestClient(create_app(opened, token)), opened


def rows_of(domain):
    table = pd.read_csv(sample(domain).table)
    return json.loads(table.to_json(orient="records", double_precision=15))


def labels_of(domain):
    return sample(domain).outcome.verdicts["label"].to_list()


@pytest.mark.parametrize("domain", DOMAINS)
def test_sources_that_take_turns_each_get_the_verdicts_of_the_file(domain):
    (client, _), rows = open_service(domain), rows_of(domain)
    header, *lines = sample(domain).table.read_text().splitlines(keepends=True)
    answers = {"objects": [], "lists": [], "text": []}
    for start in range(0, len(rows), 700):
        part = rows[start : start + 700]
        lists = {"columns": list(part[0]), "data": [list(row.values()) for row in part]}
        for source, body in (
            ("objects", {"json": {"records": part}}),
            ("lists", {"json": lists}),
            ("text", {"content": header + "".join(lines[start : start + 700])}),
        ):
            answer = client.post("/score", params={"source": source}, **body)
            answers[source].append(schemas.Answer(**answer.json()))
    expected = sample(domain).outcome
    for source, told in answers.items():
        assert [label for answer in told for label in answer.labels] == labels_of(domain)
        last = schemas.SourceSummary(**client.delete(f"/sources/{source}").json())
        closed = [i for answer in [*told, last] for i in answer.incidents if i.status == "closed"]
        assert sorted(i.records for i in closed) == sorted(i.records for i in expected.incidents)
        assert last.summary.flagged == expected.summary.flagged


def test_a_request_without_a_source_stands_alone():
    client, opened = open_service("can")
    first, second = (
        client.post("/score", content=sample("can").file.read_bytes()).json() for _ in range(2)
    )
    assert first == second and first["labels"] == labels_of("can")
    assert {incident["status"] for incident in first["incidents"]} == {"closed"}
    assert not opened.by_source


@pytest.mark.parametrize("bad", ["words", [1], {"a": 1}])
def test_a_bad_cell_spoils_only_its_row(bad):
    rows = rows_of("v2x")[:3]
    rows[1]["posx"] = bad
    answer = open_service("v2x")[0].post("/score", json={"records": rows}).json()
    assert answer["labels"] == [labels_of("v2x")[0], "unreadable", labels_of("v2x")[2]]
    assert answer["scores"][1] is None and "line 2" in answer["problems"][0]


def test_a_word_in_a_flows_numbers_counts_as_missing():
    rows = [rows_of("flow")[0] | {" Flow Duration": cell} for cell in (None, "words")]
    answer = open_service("flow")[0].post("/score", json={"records": rows}).json()
    assert answer["scores"][0] == answer["scores"][1] is not None


@pytest.mark.parametrize("domain", DOMAINS)
def test_bodies_without_records_are_refused(domain):
    client, opened = open_service(domain)
    for body in (
        "", "{", "[]", "null", '{"records": []}', '{"records": [1]}', '{"records": [{}]}',
        '{"records": [{"a": 1}]}', '{"records": [{"": 1e999}]}', "[" * 5000, "\0", "a,b\n1,2\n",
        '{"columns": ["a", "a"], "data": [[1, 2]]}', '{"columns": ["a"], "data": [[1, 2]]}',
    ):  # fmt: skip
        for kind in "application/json", "text/plain":
            answer = client.post("/score?source=a", content=body, headers={"Content-Type": kind})
            assert (answer.status_code, type(answer.json()["detail"])) == (422, str), body
    assert client.post("/score?source=a/b", json={"records": rows_of(domain)[:1]}).is_client_error
    assert not opened.by_source


def test_limits_are_enforced(monkeypatch):
    (client, opened), row = open_service("can", most_sources=2), rows_of("can")[0]

    def status(source, rows=1):
        return client.post(f"/score?source={source}", json={"records": [row] * rows}).status_code

    assert [status("a"), status("b"), status("c"), status("a")] == [200, 200, 429, 200]
    assert [client.delete("/sources/b").status_code for _ in range(2)] == [200, 404]
    assert [status("c", bodies.MOST_RECORDS), status("c", bodies.MOST_RECORDS + 1)] == [200, 413]
    assert client.post("/score", content=iter([b" " * bodies.MOST_BYTES, b" "])).status_code == 413
    assert client.post("/score", content=sample("can").file.read_bytes() * 4).status_code == 413
    monkeypatch.setattr(sessions, "IDLE_SECONDS", 0)
    opened.expire()
    assert not opened.by_source


def test_metrics_count_what_was_scored():
    client, _ = open_service("flow")
    client.post("/score?source=a", json={"records": rows_of("flow")})
    client.post("/score", content="")
    values = {
        (s.name, *s.labels.values()): s.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for s in family.samples
    }
    assert values["roadsentry_records_total", "normal"] == labels_of("flow").count("normal")
    assert values["roadsentry_request_seconds_count", "422"] == values["roadsentry_sources",] == 1


def test_a_token_guards_all_but_health_and_the_description():
    client, _ = open_service("flow", TOKEN)
    guarded = ("POST", "/score"), ("DELETE", "/sources/a"), ("GET", "/model"), ("GET", "/metrics")
    for method, path in guarded:
        for wrong in {}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}:
            assert client.request(method, path, headers=wrong).status_code == 401
        right = {"Authorization": f"Bearer {TOKEN}"}
        assert client.request(method, path, headers=right).status_code in (200, 404, 422)
    assert client.get("/health").json()["status"] == "ok"
    assert "token" in client.get("/openapi.json").json()["components"]["securitySchemes"]


def test_off_loopback_a_token_is_needed(monkeypatch):
    for token in "", "short":
        monkeypatch.setenv(server.TOKEN, token)
        for host in "0.0.0.0", "::", "", "gateway":
            with pytest.raises(SettingsError, match="needs a token"):
                server.find_token(host)
        assert {server.find_token(h) for h in ("127.0.0.1", "::1", "localhost")} == {token or None}
    monkeypatch.setenv(server.TOKEN, TOKEN)
    assert server.find_token("0.0.0.0") == TOKEN


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """The real command, on a bundle that a test may replace."""
    bundle = shutil.copytree(sample("flow").bundle, tmp_path_factory.mktemp("served") / "bundle")
    command = [*ROADSENTRY, "serve", bundle, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[\d.]+:\d+", process.stderr.readline())[0], bundle
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_a_new_model_is_taken_up_without_a_lost_request_and_a_broken_one_is_not(running):
    (address, bundle), body = running, {"records": rows_of("flow")[:5]}
    old, bundles, done = bundle_hash(bundle), [], []

    def ask():
        with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
            while not done:
                bundles.append(client.post("/score?source=a", json=body).json()["bundle"])
            return client.delete("/sources/a").json()["summary"]["records"]

    def health():
        return httpx.get(f"{address}/health", trust_env=False, timeout=60).json()

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        try:
            until(lambda: bundles)
            (bundle / "SHA256SUMS").write_text("damaged")
            until(lambda: health() == {"status": "stale", "bundle": old})
            save_bundle(sample("flow", "forest").detector, bundle)
            until(lambda: bundles[-1] != old)
        finally:
            done.append(True)
    assert asking.result() == 5 * len(bundles)
    assert list(dict.fromkeys(bundles)) == [old, bundle_hash(bundle)]
    assert until(lambda: health()["status"] == "ok")


def test_the_description_works_from_the_service_alone(running, browser):  # noqa: F811
    page, requested, errors = browser.new_page(bypass_csp=True), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"{running[0]}/docs")
    section = page.locator("section", has_text="POST /score")
    section.get_by_role("button").click()
    section.get_by_text('"labels"').wait_for()
    assert not errors and all(url.startswith(running[0]) for url in requested)
    page.route("**/score", lambda route: route.abort())
    section.get_by_role("button").click()
    section.get_by_text("The request failed").wait_for()
    assert "labels" not in section.locator("pre").inner_text()


@pytest.mark.slow
def test_silent_connections_are_closed_and_keep_nobody_out(running):
    host, port = running[0].removeprefix("http://").split(":")
    with ExitStack() as stack:
        silent = [
            stack.enter_context(socket.create_connection((host, port), timeout=60))
            for _ in range(connections.MOST_CONNECTIONS + 50)
        ]
        assert httpx.get(f"{running[0]}/health", trust_env=False, timeout=60).is_success
        for connection in silent[0], silent[-1]:
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""


def test_a_bundle_of_another_domain_is_not_taken_up(tmp_path):
    champion = Champion(str(shutil.copytree(sample("flow").bundle, tmp_path / "bundle")))
    save_bundle(sample("can").detector, tmp_path / "bundle")
    champion.refresh()
    assert (champion.current.detector.domain, "for can records" in champion.problem) == (
        "flow",
        True,
    )


@pytest.mark.parametrize("domain", DOMAINS)
def test_a_lone_record_is_said_to_lack_the_context_that_it_needs(domain):
    client, rows = open_service(domain)[0], rows_of(domain)
    lone, many = (
        client.post("/score", json={"records": r}).json() for r in (rows[:1], rows[:3000])
    )
    assert ("lacks context" in str(lone["warnings"])) == (domain != "flow")
    assert "lacks context" not in str(many["warnings"])


@pytest.mark.filterwarnings("ignore")
def test_one_text_cell_leaves_the_numeric_ids_decimal():
    rows = [row | {"id": int(row["id"], 16)} for row in rows_of("can")[:2000]]
    rows[-1]["id"] = "oops"
    expected = [*labels_of("can")[:1999], "unreadable"]
    assert (
        open_service("can")[0].post("/score", json={"records": rows}).json()["labels"] == expected
    )
    table, detector = pd.DataFrame(rows), sample("can").detector
    assert roadsentry.score(detector, table)["label"].tolist() == expected
    assert roadsentry.detect(detector, table).verdicts["label"].tolist() == expected
