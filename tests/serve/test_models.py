"""Several models in one server."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from programs import wait_until
from serving import ENDLESS, FIXTURES, HELLO, INFER, LLAMA, LONG_CONTEXT, run, serving

MODELS = FIXTURES / "models"
BRIEF = {"temperature": 0, "max_tokens": 12}


def loaded(server):
    return [model["name"] for model in server.http.get("/api/ps").json()["models"]]


def text_of(server, model, prompt="Once", **options):
    return server.api.completions.create(model=model, prompt=prompt, **BRIEF | options).choices[0].text


def right_text(model):
    return run("-m", model, "--raw", "-p", "Once", "--temp", 0, "-n", 12)["text"]


def copies(folder, *names, model=LLAMA):
    """Flags for models of one size, and that size."""
    flags = [flag for name in names for flag in ("-m", shutil.copytree(model, folder / name))]
    return [*flags, "--cache-size", "1MB"], sum(file.stat().st_size for file in model.glob("*.safetensors"))


def ps(server, *flags):
    command = [INFER, "ps", "--port", server.url.rpartition(":")[2], *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_each_model_answers_as_it_does_alone():
    paths = {"llama": LLAMA, "qwen3": MODELS / "qwen3.gguf", "qwen35": MODELS / "qwen35"}
    with serving(LLAMA, "-m", paths["qwen3"], "-m", paths["qwen35"], "-t", 2) as server:
        assert [model.id for model in server.api.models.list()] == list(paths) == loaded(server)
        with ThreadPoolExecutor(12) as pool:
            texts = list(pool.map(lambda name: text_of(server, name), list(paths) * 20))
        assert texts == [right_text(path) for path in paths.values()] * 20 and len(set(texts)) == 3
        assert text_of(server, "Qwen3:latest") == texts[1]
        for name in ["other", str(MODELS / "gpt2"), "HuggingFaceTB/SmolLM2-135M-Instruct"]:
            with pytest.raises(openai.NotFoundError, match="choose from llama, qwen3, qwen35"):
                text_of(server, name)
        assert server.http.post("/tokenize", json={"content": "a"}).status_code == 400  # whose tokens?
        assert server.http.get("/tokenizer_info?model=qwen3").is_success


def test_names_must_differ():
    for flags, words in [([], "--alias"), (["-a", "one"], "one --alias for each"), (["--lora", LLAMA], "one -m")]:
        done = subprocess.run([INFER, "serve", "-m", LLAMA, "-m", LLAMA, "--port", "0", *flags], capture_output=True)
        assert (done.returncode, done.stderr.count(b"\n")) == (2, 1) and words.encode() in done.stderr
    with serving(LLAMA, "-m", LLAMA, "-a", "one", "-a", "two") as server:
        assert loaded(server) == ["one", "two"]


def test_a_model_that_fails_fails_only_its_own_requests(tmp_path):
    broken = tmp_path / "broken.gguf"
    broken.write_bytes((MODELS / "qwen3.gguf").read_bytes()[:-999])
    with serving(broken, "-m", LLAMA) as server:
        failed = server.http.post("/v1/messages", json={"model": "broken", "messages": HELLO})
        assert failed.status_code == 503 and str(tmp_path) not in failed.text and str(broken) in server.log.read_text()
        assert text_of(server, "llama") == right_text(LLAMA) and server.http.get("/health").is_success
        assert len(server.http.get("/api/tags").json()["models"]) == 2
        shutil.copy(MODELS / "qwen3.gguf", broken)
        assert text_of(server, "broken") == right_text(broken)


def test_a_file_that_is_emptied_under_one_model_leaves_the_other(tmp_path):
    own = tmp_path / "own.gguf"
    shutil.copy(MODELS / "qwen3.gguf", own)
    with (
        serving(own, "-m", LLAMA, *LONG_CONTEXT) as server,
        server.begin(ENDLESS | {"model": "own", "n": 16}) as client,
    ):
        wait_until(lambda: server.metric("generated_tokens_total") > 2000)
        own.write_bytes(b"")
        assert client.recv(12) == b"HTTP/1.1 503"
        assert text_of(server, "llama") == right_text(LLAMA) and server.http.get("/health").is_success


def test_the_least_recently_used_makes_room(tmp_path):
    flags, size = copies(tmp_path, "a", "b", "c")
    with serving(None, *flags, "--memory", int(2.9 * size)) as server:
        assert loaded(server) == ["a", "b"]
        for name, after in [("b", ["b", "a"]), ("a", ["a", "b"]), ("c", ["c", "a"]), ("b", ["b", "c"])]:
            server.http.post("/api/generate", json={"model": name})
            assert loaded(server) == after


def test_an_unloaded_models_prompts_come_back_from_the_disk(tmp_path):
    flags, size = copies(tmp_path, "a", "b")
    with serving(None, *flags, "--memory", int(1.5 * size), "-c", 2048) as server:
        options = {"model": "a", "prompt": "x" * 1500, "logprobs": 1} | BRIEF
        first = server.api.completions.create(**options)
        text_of(server, "b")
        assert loaded(server) == ["b"]
        again = server.api.completions.create(**options)
        assert again.choices == first.choices and again.usage.prompt_tokens_details.cached_tokens > 1400


def test_a_busy_model_is_not_unloaded(tmp_path):
    flags, size = copies(tmp_path, "a", "b")
    with ThreadPoolExecutor() as pool, serving(None, *flags, *LONG_CONTEXT, "--memory", int(1.5 * size)) as server:
        with server.begin(ENDLESS | {"model": "a"}):
            wait_until(lambda: server.metric("requests_running") == 1)
            server.begin(ENDLESS | {"model": "b"}).close()
            waiting = pool.submit(text_of, server, "b")
            tokens = server.metric("generated_tokens_total")
            wait_until(lambda: server.metric("generated_tokens_total") > tokens + 2000)
            assert loaded(server) == ["a"] and not waiting.done()
        assert waiting.result() == right_text(LLAMA)
        assert list(pool.map(lambda name: text_of(server, name), "ab" * 20)) == [right_text(LLAMA)] * 40


def test_requests_that_wait_for_room_are_limited_and_take_room_that_comes_free(tmp_path):
    windowed = MODELS / "mistral"  # whose cache does not grow
    flags, size = copies(tmp_path, "a", "b", "c", model=windowed)
    flags += ["-c", 2**24, "-b", 8, "--memory", 3 * size, "--parallel", 1, "--queue", 0]
    with ThreadPoolExecutor() as pool, serving(None, *flags) as server, server.begin(ENDLESS | {"model": "a"}):
        wait_until(lambda: server.metric("requests_running") == 1)
        with server.begin(ENDLESS | {"model": "b"}):
            wait_until(lambda: server.metric("requests_running") == 2)
            waiting = pool.submit(text_of, server, "c")
            wait_until(lambda: server.metric("requests_waiting") == 1)
            with pytest.raises(openai.RateLimitError):
                text_of(server, "c")
            server.http.post("/api/generate", json={"model": "b", "keep_alive": 0})
        assert waiting.result(30) == right_text(windowed) and loaded(server) == ["c", "a"]


def test_a_model_that_cannot_run_pushes_no_other_out(tmp_path):
    flags, size = copies(tmp_path, "a", "b")
    (tmp_path / "b/chat_template.jinja").write_text("{% if %}")
    with serving(None, *flags, "--memory", int(1.5 * size)) as server:
        assert server.http.post("/api/generate", json={"model": "b"}).status_code == 503 and loaded(server) == ["a"]


def test_without_a_model_it_serves_those_on_the_machine(tmp_path):
    folders = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "hub"}
    folders["OLLAMA_MODELS"] = FIXTURES / "ollama"
    with serving(None, variables={name: str(path) for name, path in folders.items()}) as server:
        assert loaded(server) == [] and ps(server).stdout == "No model is loaded.\n"
        stored = [model.id for model in server.api.models.list()]
        assert stored and all(name.startswith("ollama:") for name in stored)

        repository = tmp_path / "hub/models--HuggingFaceTB--SmolLM2-135M-Instruct"
        shutil.copytree(LLAMA, repository / "snapshots" / ("a" * 40))
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("a" * 40)
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        assert server.api.models.retrieve(name).context_length == 512 and loaded(server) == []
        (repository / "snapshots" / ("a" * 40)).rename(repository / "snapshots" / ("b" * 40))  # as if pulled anew
        (repository / "refs/main").write_text("b" * 40)
        assert text_of(server, "smollm2-135m") == right_text(LLAMA)
        text_of(server, stored[0].removeprefix("ollama:"))
        assert loaded(server) == [stored[0], name]
        assert [line.split()[0] for line in ps(server).stdout.splitlines()] == ["NAME", stored[0], name]
        for absent in ["smollm2-360m", str(LLAMA), "llama3.2"]:
            with pytest.raises(openai.NotFoundError):
                text_of(server, absent)
        assert str(tmp_path) not in server.http.get("/api/tags").text


def test_ps_needs_the_key_and_a_server():
    with serving(LLAMA, "--api-key", "one") as server:
        assert (ps(server).returncode, "--api-key" in ps(server).stderr) == (1, True)
        [model] = json.loads(ps(server, "--api-key", "one", "--json").stdout)["models"]
        assert (model["name"], model["context_length"], model["device"], model["requests"]) == ("llama", 512, "cpu", 0)
    assert (ps(server).returncode, ps(server).stderr.count("\n")) == (1, 1)
