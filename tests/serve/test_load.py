"""Many large bodies, and many connections that say nothing, sent to a server that the test starts."""

import contextlib
import json
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from programs import wait_until
from serving import ENDLESS, FIXTURES, HELLO, LLAMA, LONG_CONTEXT, ROOT, read_all, serving

CHAT = "/v1/chat/completions"
LARGEST = 8 * 2**20


def head(length):
    return f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n".encode()


def with_extra(value, size=0):
    """The template is handed the value, and prints none of it."""
    body = {"messages": [HELLO[0] | {"extra": value}], "max_tokens": 1}
    return json.dumps(body, separators=(",", ":")).ljust(size).encode()


def peak_kilobytes(server):
    return int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


def test_a_body_that_would_swell_is_too_large():
    deep = [0] * 5000
    for _ in range(100):
        deep = [deep]
    call = {"function": {"name": "f", "arguments": json.dumps([0] * 150_000)}}
    hidden = json.dumps({"messages": [{"role": "assistant", "tool_calls": [call, call]}, *HELLO]})
    with serving(LLAMA) as server:
        for body in [with_extra([""] * (LARGEST // 3 - 99)), with_extra(deep), hidden]:
            assert server.http.post(CHAT, content=body).status_code == 413


def test_ordinary_large_requests_are_answered():
    properties = {f"p{i}": {"type": "string", "description": "x" * 100} for i in range(20)}
    tools = [{"type": "function", "function": {"name": f"f{i}", "parameters": properties}} for i in range(1000)]
    many = json.dumps({"messages": HELLO, "max_tokens": 1, "tools": tools, "tool_choice": "none"})
    long = with_extra("x" * (LARGEST - 99), LARGEST)
    with serving(LLAMA) as server:
        for body in [many, long, iter([long[:99], long[99:]])]:
            assert server.http.post(CHAT, content=body).status_code == 200


def test_bodies_that_stall_share_one_limit():
    with serving(LLAMA, "--timeout", 600) as server, contextlib.ExitStack() as stack:
        announced = [stack.enter_context(server.connect(head(LARGEST))) for _ in range(12)]
        assert server.http.post(CHAT, content=with_extra(0, 2**20)).status_code == 200
        for connection in announced:
            connection.sendall(b" " * (LARGEST - 1))
        wait_until(lambda: len(select.select(announced, [], [], 0)[0]) >= 4)
        assert {read_all(each)[:12] for each in select.select(announced, [], [], 0)[0]} == {b"HTTP/1.1 429"}
        assert server.chat(max_tokens=1).usage.completion_tokens == 1
        stack.close()
        wait_until(lambda: server.http.post(CHAT, content=with_extra(0, LARGEST)).status_code == 200)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_many_heavy_bodies_take_little_more_memory_than_one():
    body = with_extra([""] * 100_000, 2**20)
    with serving(LLAMA) as server:
        server.chat(max_tokens=1)
        idle = peak_kilobytes(server)
        assert server.http.post(CHAT, content=body).status_code == 200
        one = peak_kilobytes(server) - idle
        with ThreadPoolExecutor(12) as pool:
            assert set(pool.map(lambda _: server.http.post(CHAT, content=body).status_code, range(12))) == {200}
        assert peak_kilobytes(server) - idle < 2.5 * one


@pytest.mark.parametrize(
    "sent", [b"", b"GET /hea", head(9) + b"{", b"GET /health HTTP/1.1\r\n\r\n"], ids=["new", "header", "body", "used"]
)
def test_quiet_connections_give_way(sent):
    flags = ["--parallel", 1, "--queue", 1, "--timeout", 600]
    with serving(LLAMA, *LONG_CONTEXT, *flags) as server, contextlib.ExitStack() as stack:
        running = stack.enter_context(server.begin(ENDLESS))
        wait_until(lambda: server.metric("requests_running") == 1)
        queued = stack.enter_context(server.begin(ENDLESS | {"max_tokens": 1}))
        wait_until(lambda: server.metric("requests_waiting") == 1)
        for _ in range(300):
            stack.enter_context(server.connect(sent))
        health = server.connect(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert read_all(health).startswith(b"HTTP/1.1 200")
        running.close()
        assert queued.recv(12) == b"HTTP/1.1 200"


def test_a_connection_that_gives_way_is_told_why():
    flags = ["--parallel", 1, "--queue", 0, "--timeout", 600]
    with serving(LLAMA, *flags) as server, contextlib.ExitStack() as stack:
        first, *_ = (stack.enter_context(server.connect()) for _ in range(1 + 128 + 1))
        assert read_all(first).startswith(b"HTTP/1.1 429")


def test_64_clients_of_mixed_protocols_and_two_models():
    command = [sys.executable, "-B", ROOT / "bench/soak.py", LLAMA, FIXTURES / "models/qwen35", "3", "--device", "cpu"]
    done = subprocess.run([*command, "--chat-template", "chatml"], capture_output=True, text=True)
    assert done.returncode == 0 and "equal answers" in done.stdout, done.stdout + done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_small_body_cannot_multiply_a_large_text(qwen_template):
    with serving(LLAMA, "--chat-template-file", qwen_template) as server:
        thought = {"type": "reasoning", "content": [{"text": "x" * 2**22}]}  # which the template drops
        stored = server.http.post("/responses", json={"input": [thought, *HELLO], "max_tokens": 1}).json()["id"]
        body = {"previous_response_id": stored, "input": "Hi"}
        echo = {"prompt": "x " * 2**19, "n": 128, "echo": True}
        idle = peak_kilobytes(server)
        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(lambda _: server.http.post("/responses/input_tokens", json=body).is_success, range(16)))
        assert server.http.post("/v1/completions", json=echo).status_code == 400
        assert peak_kilobytes(server) < 2.5 * idle
