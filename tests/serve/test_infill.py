"""Filling in the middle. The expected prompts are those of the models' cards."""

import json

import ollama
import pytest
from serving import LLAMA, events_of, serving, with_tags

QWEN = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>", "<|fim_pad|>"]
GAP = {"input_prefix": "def f(", "input_suffix": "):\n", "n_predict": 12, "temperature": 0, "ignore_eos": True}


@pytest.fixture(scope="module")
def coder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coder")
    ids = with_tags(folder, QWEN, False)
    with serving(folder) as server:
        server.ids = ids
        yield server


def has_prompt(server, body, prompt):
    """By the cache, which then has all but the last token of that prompt."""
    salt = {"cache_salt": prompt}
    count = server.http.post("/infill", json=body | salt).json()["tokens_evaluated"]
    usage = server.http.post("/v1/completions", json={"prompt": prompt, "max_tokens": 0} | salt).json()["usage"]
    return (usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]) == (count, count - 1)


@pytest.mark.parametrize(
    "tags, prompt",
    [
        (QWEN, "<|fim_prefix|>def f(<|fim_suffix|>):\n<|fim_middle|>"),
        (
            ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"],
            "<｜fim▁begin｜>def f(<｜fim▁hole｜>):\n<｜fim▁end｜>",
        ),
        (["[PREFIX]", "[SUFFIX]", "[MIDDLE]"], "[SUFFIX]):\n[PREFIX]def f("),
    ],
    ids=["qwen", "deepseek", "codestral"],
)
def test_each_route_uses_the_models_own_tokens(tmp_path, tags, prompt):
    ids = with_tags(tmp_path, tags, True)
    banned = {"logit_bias": dict.fromkeys(ids.values(), False), "temperature": 0}
    with serving(tmp_path) as server:
        assert has_prompt(server, GAP, prompt)
        options = banned | {"max_tokens": 12}
        right = server.http.post("/v1/completions", json=options | {"prompt": prompt}).json()["choices"][0]["text"]
        assert server.http.post("/infill", json=GAP | banned).json()["content"] == right != ""
        with_suffix = server.api.completions.create(model="any", prompt="def f(", suffix="):\n", **options)
        assert with_suffix.choices[0].text == right
        client = ollama.Client(server.url, trust_env=False)
        assert client.generate("any", "def f(", "):\n", options=banned | {"num_predict": 12}).response == right
        assert "insert" in client.show("any").capabilities


def test_other_files_come_first_and_a_marker_in_a_file_is_text(coder):
    body = GAP | {"prompt": "x", "input_extra": [{"filename": "a.py", "text": "A = 1\n"}]}
    files = "<|repo_name|>project\n<|file_sep|>a.py\nA = 1\n<|file_sep|>file\n"
    assert has_prompt(coder, body, files + "<|fim_prefix|>def f(x<|fim_suffix|>):\n<|fim_middle|>")
    plain, quoting = (coder.http.post("/infill", json=GAP | {"prompt": text}).json() for text in ("", QWEN[2]))
    assert quoting["tokens_evaluated"] == plain["tokens_evaluated"] + len(QWEN[2])


def test_a_marker_ends_the_middle(coder):
    answer = coder.http.post("/infill", json=GAP | {"logit_bias": {coder.ids["<|file_sep|>"]: 100}}).json()
    assert (answer["content"], answer["stop_type"]) == ("", "eos")


def test_the_request_of_llama_vim(coder):
    body = GAP | {"n_predict": 99, "samplers": ["top_k", "top_p", "infill"], "cache_prompt": True, "stop": []}
    body |= {"grammar": "root ::= " + json.dumps("a\n  b\n\n   c\n d\n  e"), "t_max_prompt_ms": 500, "n_indent": 2}
    answer = coder.http.post("/infill", json=body | {"response_fields": ["content", "timings/prompt_n", "no/such"]})
    assert answer.text.startswith(r'{"content":"a\n  b\n\n   c\n",') and list(answer.json())[1:] == ["timings/prompt_n"]
    events = events_of(coder.http.post("/infill", json=body | {"stream": True, "t_max_predict_ms": 1e-9}))
    assert "".join(event["content"] for event in events) == "a\n" and events[-1]["stop"]


def test_errors_have_llama_cpps_form(coder):
    error = coder.http.post("/infill", json=GAP | {"input_prefix": "x" * 600}).json()["error"]
    assert (error["type"], error["n_ctx"], error["code"]) == ("exceed_context_size_error", 512, 400)
    with serving(LLAMA) as server:
        assert "no tokens for filling in" in server.http.post("/infill", json=GAP).json()["error"]["message"]
