"""Who is let in, the limits, and clients that misbehave."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from programs import wait_until
from serving import ENDLESS, HELLO, INFER, LLAMA, LONG_CONTEXT, read_all, serving

CHAT = "/v1/chat/completions"
BAD_BODIES = [
    "",
    "[]",
    '{"messages": ',
    "[" * 200,
    *(
        json.dumps({"messages": HELLO} | changes)
        for changes in [
            {"messages": []},
            {"messages": [{"role": "king", "content": "secret"}]},
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            {"messages": [{"role": "user", "content": "secret " * 300}]},
            {"temperature": -1},
            {"max_tokens": "many"},
            {"n": 0},
            {"stream": 1},
            {"model": 1},
            {"stop": [1]},
            {"cache_salt": ["secret"]},
            {"logprobs": True, "top_logprobs": 21},
            {"logit_bias": {"999": 1}},
            {"chat_template_kwargs": {f"key{i}": 0 for i in range(257)}},
            {"tools": 1},
            {"tool_choice": "required"},
            {"response_format": {"type": "yaml"}},
            {"json_schema": {"$ref": "#/absent"}},
            {"grammar": "root ::= root"},
        ]
    ),
]


def assert_error(response, status):
    assert response.status_code == status, response.text
    assert set(response.json()["error"]) == {"message", "type", "param", "code"}


def test_bad_requests_get_errors_and_no_prompt_is_logged():
    with serving(LLAMA, "-v") as server:
        for body in BAD_BODIES:
            assert_error(server.http.post(CHAT, content=body), 400)
        for prompt in [None, "", [999], ["a", 1], ["a", []], ["a"] * 513]:
            assert_error(server.http.post("/v1/completions", json={"prompt": prompt, "stream": True}), 400)
        assert_error(server.http.post(CHAT, content=b" " * (8 * 2**20 + 1)), 413)
        assert_error(server.http.post(CHAT, content=iter([b" " * 2**20] * 9)), 413)
        assert_error(server.http.get("/health", headers={"X": "x" * 20000}), 431)
        assert_error(server.http.get(CHAT), 405)
        assert_error(server.http.get("/v1/moderations"), 404)
        assert read_all(server.connect(b"\x16\x03\x01 no http\r\n\r\n")).startswith(b"HTTP/1.1 400")
        server.chat(messages=[{"role": "user", "content": "secret"}], max_tokens=1)
        assert "secret" not in server.log.read_text()


def test_web_pages_are_kept_out():
    with serving(LLAMA, "--allow-host", "Proxy.example", "--allow-origin", "https://app.example") as server:
        assert server.url.startswith("http://127.0.0.1:")
        for host in ["page.example", "127.0.0.1.page.example", "localhost.page.example:80", "192.0.2.1"]:
            assert_error(server.http.get("/health", headers={"Host": host}), 403)
        for origin in ["https://page.example", "null", "https://app.example.page.example", "http://127.0.0.1:1"]:
            assert_error(server.http.post(CHAT, json={"messages": HELLO}, headers={"Origin": origin}), 403)
        for host in ["localhost:1", "[::1]:1", "proxy.example", "host.docker.internal:8080"]:
            assert server.http.get("/health", headers={"Host": host}).is_success
        asked = {"Origin": "https://app.example", "Access-Control-Request-Headers": "authorization"}
        headers = server.http.options(CHAT, headers=asked).headers
        assert [headers[f"access-control-allow-{name}"] for name in ("origin", "headers")] == list(asked.values())


def test_a_page_that_points_its_name_here_is_not_taken_for_ours():
    with serving(LLAMA, "--allow-host", "*") as server:
        assert server.http.get("/health", headers={"Origin": server.url}).is_success
        headers = {"Host": "page.example:8080", "Origin": "http://page.example:8080"}
        assert_error(server.http.post(CHAT, json={"messages": HELLO}, headers=headers), 403)


def test_the_key_is_asked_for(tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbfone\r\n\r\ntwo\r\n")
    with serving(LLAMA, "--api-key-file", tmp_path / "keys", "--api-key", "three") as server:
        for key in ("one", "two", "three"):
            assert server.client(key).models.list().data[0].id == "llama"
        with pytest.raises(openai.AuthenticationError):
            server.client("on").models.list()
        assert_error(server.http.get("/metrics"), 401)
        assert server.http.get("/health").is_success


def test_being_exposed_without_a_key_draws_a_warning():
    """The model is no model, so it stops before it accepts anything."""
    for flags, warns in [([], True), (["--api-key", "k"], False)]:
        command = [INFER, "serve", "-m", __file__, "--host", "0.0.0.0", "--port", "0", *flags]
        assert ("add --api-key" in subprocess.run(command, capture_output=True, text=True).stderr) == warns


def test_a_port_in_use_gets_one_line():
    with serving(LLAMA) as server:
        command = [INFER, "serve", "-m", LLAMA, "--port", server.url.rpartition(":")[2]]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1) and "cannot listen" in result.stderr


@pytest.mark.parametrize("stream", [False, True])
def test_the_queue_is_limited_and_a_client_that_leaves_frees_its_place(stream):
    with serving(LLAMA, *LONG_CONTEXT, "--parallel", 2, "--queue", 1, "--timeout", 600) as server:
        clients = [server.begin(ENDLESS | {"stream": stream}) for _ in range(3)]
        wait_until(lambda: (server.metric("requests_running"), server.metric("requests_waiting")) == (2, 1))
        with pytest.raises(openai.RateLimitError):
            server.chat()
        for client in clients:
            client.sendall(b"\r\n")
            client.close()
        wait_until(lambda: server.metric("requests_running") + server.metric("requests_waiting") == 0)
        assert server.chat(max_tokens=1).usage.completion_tokens == 1


def test_clients_share_steps():
    with serving(LLAMA, *LONG_CONTEXT, "--speculate", "off") as server, server.begin(ENDLESS), server.begin(ENDLESS):
        wait_until(lambda: server.metric("generated_tokens_total") > 1.5 * server.metric("steps_total") > 0)


def test_a_stalled_client_times_out():
    with serving(LLAMA, *LONG_CONTEXT, "--timeout", 1) as server:
        half = b"POST /v1/completions HTTP/1.1\r\nContent-Length: 9\r\n"
        idle, *slow = (server.connect(sent) for sent in (b"", half, half + b"\r\n{"))
        assert read_all(idle) == b""
        assert [read_all(each)[:12] for each in slow] == [b"HTTP/1.1 408"] * 2
        with server.begin(ENDLESS | {"stream": True, "logprobs": 20}):
            wait_until(lambda: 'status="499"' in server.http.get("/metrics").text)
            wait_until(lambda: server.metric("requests_running") == 0)


def test_sigterm_finishes_what_is_running():
    with serving(LLAMA, *LONG_CONTEXT, "--parallel", 1, "--timeout", 600) as server:
        blocker = server.begin(ENDLESS)
        wait_until(lambda: server.metric("requests_running") == 1)
        idle, queued = server.connect(), server.begin(ENDLESS | {"max_tokens": 50})  # accepted in this order
        wait_until(lambda: server.metric("requests_waiting") == 1)
        server.process.send_signal(signal.SIGTERM)
        assert read_all(idle) == b""
        blocker.close()
        assert json.loads(read_all(queued).partition(b"\r\n\r\n")[2])["usage"]["completion_tokens"] == 50
        assert server.process.wait(60) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_is_flat_over_ten_thousand_requests():
    with serving(LLAMA, "--cache-size", "2MB") as server:

        def send(number):
            good = {"prompt": f"prompt {number}", "max_tokens": 4, "stream": number % 3 == 0, "logprobs": 2}
            if number % 10 == 0:
                server.begin(good | ENDLESS).close()
            elif number % 10 < 5:
                assert server.http.post(CHAT, content=BAD_BODIES[number % len(BAD_BODIES)]).status_code == 400
            else:
                good |= {"json_schema": {"type": "integer", "maximum": number}} if number % 10 == 5 else {}
                assert server.http.post("/v1/completions", json=good).is_success

        def kilobytes_after(numbers):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(send, numbers))
            return int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmRSS:")[1].split()[0])

        warm, last = kilobytes_after(range(2000)), kilobytes_after(range(2000, 12000))
        print(f"{warm} kB, and then {last} kB")
        assert last - warm < 4000
