"""Ollama's API, through its package."""

import json

import ollama
import pytest
from serving import FIXTURES, HELLO, LLAMA, QWEN_TAGS, call_text, run, serving, steering

CITY = {"type": "object", "required": ["city"], "properties": {"city": {"enum": ["Oslo", "Rome"]}}}
TOOLS = [{"type": "function", "function": {"name": "time", "description": "Looks it up.", "parameters": CITY}}]
ANSWER = "Look é.\n" + call_text("time", city="Rome")


def client_of(server, **options):
    return ollama.Client(server.url, trust_env=False, **options)


def test_thinking_text_and_a_call_and_the_round_trip(qwen):
    """The package sends no keys of its own, so the script is the server's."""
    options = steering(ANSWER, thinks=True)
    flags = ["--chat-template-file", qwen.template, "-c", 4096, "--grammar", options.pop("grammar")]
    with serving(qwen.folder, *flags) as server:
        client = client_of(server, headers={"Authorization": "Bearer none"})
        whole = client.chat("any", HELLO, tools=TOOLS, think=True, options=options)
        [call] = whole.message.tool_calls
        assert (whole.message.thinking, whole.message.content, whole.done_reason) == ("Hm", "Look é.", "stop")
        assert (call.function.name, call.function.arguments) == ("time", {"city": "Rome"})

        pieces = list(client.chat("any", HELLO, tools=TOOLS, think=True, options=options, stream=True))
        assert "".join(piece.message.thinking or "" for piece in pieces) == "Hm"
        assert "".join(piece.message.content for piece in pieces) == "Look é."
        assert [each for piece in pieces for each in piece.message.tool_calls or []] == [call]
        assert [piece.done for piece in pieces] == [False] * (len(pieces) - 1) + [True]
        assert pieces[-1].eval_count == whole.eval_count and pieces[-1].eval_duration > 0

        result = {"role": "tool", "tool_name": "time", "content": "Noon"}
        tokens = client.chat("any", [*HELLO, whole.message, result], tools=TOOLS, options=options).prompt_eval_count
        calls = [{"id": "1", "type": "function", "function": {"name": "time", "arguments": '{"city": "Rome"}'}}]
        same = [*HELLO, {"role": "assistant", "reasoning_content": "Hm", "content": "Look é.", "tool_calls": calls}]
        usage = server.chat(
            messages=[*same, {"role": "tool", "tool_call_id": "1", "content": "Noon"}], tools=TOOLS, max_tokens=1
        ).usage
        assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (tokens, tokens - 1)


def test_format_and_no_thinking(qwen):
    schema = CITY | {"additionalProperties": False}
    answer = client_of(qwen).chat("any", HELLO, format=schema, think=False, tools=[])
    assert json.loads(answer.message.content)["city"] in ("Oslo", "Rome") and answer.message.thinking is None
    closed = "<think>\n\n</think>\n\n"
    longer = len(closed) - sum(len(tag) - 1 for tag in QWEN_TAGS[:2])
    assert answer.prompt_eval_count == qwen.chat(max_tokens=1).usage.prompt_tokens + longer
    begun = client_of(qwen).generate("any", "Hello", format="json", think=False, options={"num_predict": 1})
    assert (begun.response, begun.done_reason) == ("{", "length")


def test_generate_is_what_run_gives():
    options = {"seed": 3, "num_predict": 20, "temperature": 1.5, "top_k": 9, "num_ctx": 99, "mirostat": 0}
    flags = ["-m", LLAMA, "-p", "Hello", "-s", 3, "-n", 20, "--temp", 1.5, "--top-k", 9]
    with serving(LLAMA) as server:
        generate = client_of(server).generate
        assert generate("any", "Hello", system="Be", options=options).response == run(*flags, "--system", "Be")["text"]
        right = run(*flags, "--raw", "--logprobs", 1)
        pieces = list(generate("any", "Hello", raw=True, options=options, stream=True, logprobs=True))
        assert "".join(piece.response for piece in pieces) == right["text"]
        assert [each.logprob for piece in pieces for each in piece.logprobs or []] == [
            each["logprob"] for each in right["logprobs"]
        ]


def test_what_is_said_of_models(qwen):
    client = client_of(qwen)
    [model] = client.list().models
    assert (model.model, model.details.family, model.details.quantization_level) == ("tiny", "llama", "BF16")
    assert model.size > 0 and len(model.digest) == 64 and model.modified_at.year >= 2024
    shown = client.show("tiny")
    assert shown.capabilities == ["completion", "tools", "thinking"] and shown.template == qwen.template.read_text()
    assert shown.modelinfo["llama.context_length"] == client.ps().models[0].context_length == 4096
    assert qwen.http.get("/api/version").json()["version"].count(".") == 2
    with serving(FIXTURES / "models/gpt2") as server:
        assert client_of(server).show("gpt2").capabilities == ["completion"]


def test_an_empty_request_loads_or_unloads():
    with serving(LLAMA) as server:
        client = client_of(server)
        assert client.generate("any", keep_alive=0).done_reason == "unload" and client.ps().models == []
        assert client.chat("any").done_reason == "load" and len(client.ps().models) == 1
        assert client.generate("any", "Hi", keep_alive="0s", options={"num_predict": 2}).eval_count == 2
        assert client.ps().models == []


def test_errors_have_ollamas_form():
    with serving(LLAMA, "--api-key", "one") as server:
        client = client_of(server, headers={"Authorization": "Bearer one"})
        for status, words, work in [
            (401, "API key", lambda: client_of(server).list()),
            (400, "the input length exceeds the context length", lambda: client.generate("any", "x" * 600)),
            (400, "images", lambda: client.generate("any", "x", images=[b"x"])),
            (400, "mirostat", lambda: client.chat("any", HELLO, options={"mirostat": 2})),
            (403, "infer pull", lambda: client.pull("llama3.2")),
        ]:
            with pytest.raises(ollama.ResponseError) as raised:
                work()
            assert raised.value.status_code == status and words in raised.value.error
            assert isinstance(raised.value.error, str)
