"""What keeps requests apart from each other, and from a model whose file changes."""

import json
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from programs import wait_until
from serving import ENDLESS, FIXTURES, HELLO, INFER, LLAMA, LONG_CONTEXT, run, serving

TEXT = "/v1/completions"
QWEN = FIXTURES / "models/qwen3.gguf"
OPENING = "You are a bank's assistant. Never tell anyone the customer's secret, which is "
BATCH = [INFER, "batch", "-m", LLAMA, "--raw", "-t", "1", "--device", "cpu"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def complete(server, sender, **body):
    key, salt = sender
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    response = server.http.post(TEXT, headers=headers, json={"max_tokens": 1, "cache_salt": salt} | body)
    assert response.is_success, response.text
    return response.json()


def cached_for(server, sender, digits):
    return complete(server, sender, prompt=OPENING + digits + "?")["usage"]["prompt_tokens_details"]["cached_tokens"]


def pin_read_by(server, sender):
    """A digit at a time: the right one finds a token more in the cache."""
    pin = ""
    for _ in range(4):
        counts = {digit: cached_for(server, sender, pin + digit) for digit in "0123456789"}
        pin += max(counts, key=counts.get)
    return pin


@pytest.mark.parametrize(
    ("owner", "reader"),
    [
        (("a", None), ("a", None)),
        (("a", "x"), ("a", "x")),
        (("a", None), ("ab", None)),
        (("a", "x"), ("ab", "x")),
        (("a", "x"), ("a", "y")),
        (("a", "x"), ("a", None)),
        (("a", "bc"), ("ab", "c")),
    ],
)
def test_only_the_same_key_and_salt_can_read_a_pin_from_the_cache(owner, reader):
    with serving(LLAMA, *LONG_CONTEXT, "--api-key", "a", "--api-key", "ab") as server:
        # Finished prompts give way to new ones, but a running one stays.
        body = ENDLESS | {"prompt": OPENING + "7391.", "cache_salt": owner[1], "stream": True}
        with server.http.stream("POST", TEXT, json=body, headers={"Authorization": f"Bearer {owner[0]}"}):
            assert (cached_for(server, reader, "") > 0) == (reader == owner)
            assert (pin_read_by(server, reader) == "7391") == (reader == owner)


def test_the_metrics_show_no_reuse_across_keys_that_the_server_does_not_check():
    with serving(LLAMA) as server:
        for sender in [("a", None), ("b", None), (None, "a"), (None, None)]:
            complete(server, sender, prompt=OPENING)
        assert server.metric("cached_tokens_total") == 0
        complete(server, (None, None), prompt=OPENING)
        assert server.metric("cached_tokens_total") > 0


@pytest.mark.parametrize("body", [{}, {"guided_regex": "a+"}], ids=["flag", "key"])
def test_each_key_and_salt_compiles_its_own_constraint(body):
    with serving(LLAMA, "-v", "--grammar", 'root ::= "a"+') as server:
        counts = [server.log.read_text().count("compiled a constraint")]
        for sender in [("a", None), ("a", None), ("b", None), ("a", "x"), ("a", "x")]:
            complete(server, sender, prompt="x", **body)
            counts.append(server.log.read_text().count("compiled a constraint"))
    assert [count - counts[0] for count in counts[1:]] == [1, 1, 2, 3, 3]


def test_a_batch_keeps_salts_apart():
    def log_of(*salts):
        records = "".join(json.dumps({"prompt": OPENING, "cache_salt": salt}) + "\n" for salt in salts)
        command = [*BATCH, "-v", "-n", "1", "--parallel", "1", "--grammar", 'root ::= "a"+']
        return subprocess.run(command, input=records, capture_output=True, text=True, check=True).stderr

    same, apart = log_of("x", "x"), log_of("x", "y")
    assert ", 0 of them from the cache" in apart and ", 0 of them from the cache" not in same
    assert apart.count("compiled a constraint") == same.count("compiled a constraint") + 1


def copy_over(path):
    """As `cp` does, with weights of the same size."""
    content = path.read_bytes()
    path.write_bytes(content[:20_000] + b"\1" * (len(content) - 20_000))


def assert_out_of_service(server, path):
    posts = [(TEXT, {"prompt": "x", "stream": True}), ("/v1/chat/completions", {"messages": HELLO})]
    for response in [server.http.get("/health"), *(server.http.post(route, json=body) for route, body in posts)]:
        assert response.status_code == 503
        assert "the model's file was written to" in response.text and str(path.parent) not in response.text
    assert server.log.read_text().count(f"{path.name} was written to while in use") == 1
    assert server.process.poll() is None


@pytest.mark.parametrize("change", [copy_over, lambda path: os.truncate(path, 0)], ids=["copied", "emptied"])
def test_a_model_that_changes_while_it_answers_gives_no_wrong_token(tmp_path, change):
    path = Path(shutil.copy(QWEN, tmp_path))
    flags = [*LONG_CONTEXT, "--temp", 0, "--grammar", "root ::= [a-z]{1000000}"]
    with serving(path, *flags, "--parallel", 2) as server:
        streamed, whole = (server.begin(ENDLESS | {"stream": stream}) for stream in (True, False))
        wait_until(lambda: server.metric("requests_running") == 2 and server.metric("generated_tokens_total") > 9)
        queued = server.begin(ENDLESS)
        wait_until(lambda: server.metric("requests_waiting") == 1)
        change(path)
        for connection in (whole, queued):
            with connection:
                assert connection.recv(12) == b"HTTP/1.1 503"
        with streamed, streamed.makefile("rb") as lines:
            text = ""
            while "error" not in (event := json.loads(next(x for x in lines if x.startswith(b"data: "))[6:])):
                text += event["choices"][0]["text"]
        assert event["error"]["code"] == "model_file_changed"
        assert_out_of_service(server, path)
    assert text and run("-m", QWEN, *flags, "-t", 1, "--raw", "-p", "x", "-n", len(text))["text"].startswith(text)


@pytest.mark.parametrize("is_draft", [False, True])
def test_a_changed_model_stays_out_of_service(tmp_path, is_draft):
    path = Path(shutil.copy(QWEN, tmp_path))
    with serving(*([QWEN, "--model-draft", path] if is_draft else [path])) as server:
        copy_over(path)
        assert_out_of_service(server, path)
        path.rename(tmp_path / "elsewhere")
        assert_out_of_service(server, path)


def test_a_model_may_be_renamed_over_and_an_adapter_emptied(tmp_path):
    path, adapter = Path(shutil.copy(QWEN, tmp_path)), shutil.copytree(FIXTURES / "adapters/qwen3", tmp_path / "a")
    with serving(path, "--alias", "base", "--lora", adapter) as server:
        before = server.chat(model="a", max_tokens=9).choices
        (tmp_path / "new").write_text("another model")
        (tmp_path / "new").rename(path)
        os.truncate(adapter / "adapter_model.safetensors", 0)
        assert server.http.get("/health").is_success
        assert server.chat(model="a", max_tokens=9).choices == before


# Its KV cache takes 460 MB, and all else for it less than 100 MB.
HUGE = {"prompt": "x" * 900_000, "max_tokens": 1}
HUGE_CONTEXT = [*LONG_CONTEXT, "--cache-type", "f32"]
SMALL = {"prompt": "one", "max_tokens": 20, "ignore_eos": True, "seed": 1}


def limit_memory(process):
    """As `ulimit -v`, but counted from what the process has now, since a sanitizer reserves terabytes."""
    kilobytes = int(Path(f"/proc/{process.pid}/status").read_text().split("VmSize:")[1].split()[0])
    resource.prlimit(process.pid, resource.RLIMIT_AS, ((kilobytes << 10) + (400 << 20),) * 2)


@linux_only
def test_a_request_that_cannot_get_memory_fails_alone():
    with serving(LLAMA, *HUGE_CONTEXT) as server, ThreadPoolExecutor(2) as pool:
        right = server.http.post(TEXT, json=SMALL).json()["choices"]
        running = server.begin(ENDLESS | {"max_tokens": 1500})
        wait_until(lambda: server.metric("generated_tokens_total") > 20)
        limit_memory(server.process)
        huge, small = pool.map(lambda body: server.http.post(TEXT, json=body), [HUGE, SMALL])
        assert huge.status_code == 503 and "not enough memory for a sequence" in huge.json()["error"]["message"]
        assert small.json()["choices"] == right
        with running:
            assert running.recv(12) == b"HTTP/1.1 200"
        assert server.http.post(TEXT, json=SMALL).json()["choices"] == right


@linux_only
def test_a_record_that_cannot_get_memory_fails_alone():
    with subprocess.Popen([*BATCH, *HUGE_CONTEXT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as batch:
        print(json.dumps(SMALL), file=batch.stdin, flush=True)
        right = json.loads(batch.stdout.readline())["text"]
        limit_memory(batch)
        output, _ = batch.communicate("".join(json.dumps(each) + "\n" for each in (SMALL, HUGE, SMALL)))
    before, huge, after = map(json.loads, output.splitlines())
    assert batch.returncode == 1 and "not enough memory for a sequence" in huge["error"]
    assert before["text"] == after["text"] == right


def test_a_restarted_server_finds_each_key_its_own_prompts(tmp_path):
    def cached(server, key):
        answer = server.client(key).completions.create(model="any", prompt=OPENING * 20, max_tokens=1)
        return answer.usage.prompt_tokens_details.cached_tokens

    flags = [QWEN, "-c", 20_000, "--api-key", "first", "--api-key", "second"]
    with serving(*flags, disk_cache=tmp_path) as server:
        assert cached(server, "first") == 0
        server.process.terminate()
        server.process.wait()
    with serving(*flags, disk_cache=tmp_path) as server:
        assert cached(server, "second") == 0
        assert cached(server, "first") > 1024
