"""run, chat, batch and serve give one request the same thinking, text and calls."""

import json
import subprocess

import openai
import pytest
from serving import FIXTURES, HELLO, INFER, LLAMA, run, serving, with_tags

TAGS = ["<|im_start|>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
SCHEMA = {"properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA | {"type": "object"}}}]
CALL = r'<tool_call> "\n{\"name\": \"weather\", \"arguments\": {\"city\": \"%s\"}}\n" </tool_call>'


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The flags for a model whose every prompt opens its thinking, and the ids of its tags."""
    folder = tmp_path_factory.mktemp("model")
    ids = with_tags(folder, TAGS, False)
    return [folder, "--chat-template", "qwen3-thinking", "-c", 4096, "-s", 5], ids


def infer(command, flags, text):
    words = [INFER, command, "-m", *flags, "-t", 1, "--device", "cpu"]
    return subprocess.run(list(map(str, words)), input=text, capture_output=True, text=True, check=True)


def batch(flags, *records):
    return list(map(json.loads, infer("batch", flags, "\n".join(map(json.dumps, records))).stdout.splitlines()))


def in_every_command(flags, tmp_path):
    """Gives the thinking and the text, which are checked to be the same in all."""
    whole = run("-m", *flags, "-p", "Hello")
    expected = whole.get("reasoning_content", ""), whole["text"]
    [line] = batch(flags, {"prompt": "Hello"})
    assert (line.get("reasoning_content", ""), line["text"]) == expected
    for shown in infer("run", flags, "Hello"), infer("chat", flags, f"Hello\n/save {tmp_path}/chat"):
        assert shown.stdout.splitlines() == expected[1].splitlines() and expected[0] in shown.stderr
    saved = json.loads((tmp_path / "chat").read_text())["messages"][1]
    assert (saved.get("reasoning_content", ""), saved["content"]) == expected
    with serving(*flags) as server:
        message = server.chat(seed=None).choices[0].message
        deltas = [chunk.choices[0].delta for chunk in server.chat(seed=None, stream=True)]
    assert (getattr(message, "reasoning_content", ""), message.content) == expected
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == expected[0]
    assert "".join(delta.content or "" for delta in deltas) == expected[1]
    return expected


def letter(model, text):
    return run("-m", model[0][0], "--raw", "-p", text, "-n", 0)["prompt_tokens"][-1]


def test_the_budget_closes_the_thinking_and_the_schema_follows(model, tmp_path):
    flags = [*model[0], "-l", f"{letter(model, 'z')}+100", "--reasoning-budget", 7, "-j", json.dumps(SCHEMA)]
    thinking, text = in_every_command(flags, tmp_path)
    assert thinking == "z" * 7 and json.loads(text)["city"] in ("Oslo", "Rome")


def test_stop_strings_apply_to_the_answer_alone(model, tmp_path):
    script = ["--grammar", r'root ::= "one z two"', "--stop", "z", "--stop", "\n"]
    flags = [*model[0], "-l", f"{letter(model, 'z')}+100", "--reasoning-budget", 3, *script]
    assert in_every_command(flags, tmp_path) == ("zzz", "one ")


@pytest.mark.parametrize("key", ["reasoning_budget", "reasoning_budget_tokens", "thinking_token_budget"])
def test_a_request_has_its_own_budget(model, key):
    bias = {str(letter(model, "z")): 100}
    with serving(*model[0], "--reasoning-budget", 2) as server:
        bodies = [{}, {key: 0}, {key: 9}, {key: -1}]
        choices = [server.chat(max_tokens=20, logit_bias=bias, logprobs=True, extra_body=b).choices[0] for b in bodies]
    assert [len(getattr(choice.message, "reasoning_content", "")) for choice in choices] == [2, 0, 9, 20]
    tokens = [entry.token for entry in choices[0].logprobs.content]
    assert tokens == ["z", "z", "\n", "</think>", "\n", "\n", *"z" * 14] and choices[0].message.content == "z" * 14


@pytest.mark.parametrize("family", ["qwen3.gguf", "qwen35", "gemma3"])
def test_a_budget_gives_the_tokens_of_a_prompt_that_closes_the_thinking(family, tmp_path):
    """With speculation, recurrent state and windows. These vocabularies spell the tags out."""
    (tmp_path / "template").write_text("{{ messages[0].content }}<think>\n")
    flags = ["-m", FIXTURES / "models" / family, "-s", 1, "--ignore-eos", "-l", "70+6", "-l", "71+6"]
    whole = run(*flags, "--chat-template-file", tmp_path / "template", "-p", "x", "-n", 60, "--reasoning-budget", 20)
    assert whole["text"] and whole["reasoning_content"]
    with serving(*flags[1:]) as server:
        prompt = whole["prompt_tokens"] + whole["tokens"][:40]
        rest = server.api.completions.create(model="any", prompt=prompt, max_tokens=20).choices[0].text
        thought = server.api.completions.create(model="any", prompt=whole["prompt_tokens"], max_tokens=20)
    assert rest and whole["text"].endswith(rest) and thought.choices[0].text.strip() == whole["reasoning_content"]


def test_a_batch_takes_what_the_server_takes(model):
    script = 'root ::= "Well." ' + CALL % "Oslo" + r' "\n" ' + CALL % "Rome"
    common = {"messages": HELLO, "reasoning_budget": 4, "seed": 3}
    bodies = [
        common | {"tools": TOOLS, "grammar": script},
        common | {"n": 3, "max_tokens": 14, "logprobs": True, "top_logprobs": 2},
        common | {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False},
    ]
    with serving(*model[0]) as server:
        served = [server.http.post("/v1/chat/completions", json=body).json() for body in bodies]
    lines = batch(model[0], *({"custom_id": "a", "url": "/v1/chat/completions", "body": body} for body in bodies))
    assert [line["response"]["body"]["choices"] for line in lines] == [each["choices"] for each in served]

    calling, several, _ = batch(model[0], *bodies)
    assert calling["tool_calls"] == served[0]["choices"][0]["message"]["tool_calls"]
    assert [json.loads(call["function"]["arguments"])["city"] for call in calling["tool_calls"]] == ["Oslo", "Rome"]
    assert len({call["id"] for call in calling["tool_calls"]}) == 2
    assert (calling["text"], calling["finish_reason"]) == ("Well.", "tool_calls")
    assert [each["logprobs"] for each in several["choices"]] == [c["logprobs"]["content"] for c in served[1]["choices"]]


def test_each_choice_is_the_answer_with_its_own_seed():
    with serving(LLAMA, "--parallel", 2) as server:
        alone = [server.chat(seed=seed, max_tokens=9) for seed in (4, 4 + 2**32, 4 + 2**33)]
        together = server.chat(seed=4, n=3, max_tokens=9)
        with server.api.chat.completions.stream(model="any", messages=HELLO, seed=4, n=3, stop="e") as stream:
            streamed = [choice.message.content for choice in stream.until_done().current_completion_snapshot.choices]
        stopped = [choice.message.content for choice in server.chat(seed=4, n=3, stop="e").choices]
    assert [choice.message for choice in together.choices] == [each.choices[0].message for each in alone]
    assert together.usage.completion_tokens == sum(each.usage.completion_tokens for each in alone)
    assert together.usage.prompt_tokens == alone[0].usage.prompt_tokens
    assert streamed == stopped and len(set(stopped)) == 3


def test_the_choices_of_a_batchs_records_differ():
    lines = batch([LLAMA, "-n", 16, "--ignore-eos"], *[{"prompt": "Hello", "n": 2}] * 2)
    assert len({choice["text"] for line in lines for choice in line["choices"]}) == 4


def test_a_whole_response_has_a_limit_on_log_probabilities():
    options = {"n": 128, "logprobs": True, "top_logprobs": 20, "max_tokens": 400, "extra_body": {"ignore_eos": True}}
    with serving(LLAMA, "-c", 512) as server, pytest.raises(openai.APIStatusError, match="413.*ask for a stream"):
        server.chat(**options)


def test_a_call_that_a_stop_token_cuts_is_not_complete(model):
    request = {"prompt": "Hi", "tools": TOOLS, "grammar": "root ::= " + CALL % "Oslo"}
    [line] = batch([*model[0], "--reasoning", "off"], request | {"stop_token_ids": [letter(model, "O")]})
    assert (line["finish_reason"], line["tool_calls"][0]["function"]["arguments"]) == ("stop", '{"city": "')


def test_a_function_with_a_very_long_name_is_refused(model):
    earlier = {"role": "assistant", "tool_calls": [{"function": {"name": "f" * 257, "arguments": "{}"}}]}
    with serving(*model[0]) as server, pytest.raises(openai.BadRequestError, match="longer than 256 bytes"):
        server.chat(messages=[*HELLO, earlier])


def test_a_format_covers_the_message_that_is_continued():
    def continued(start):
        [line] = batch([LLAMA], {"messages": [*HELLO, {"role": "assistant", "content": start}], "json_schema": SCHEMA})
        return line["text"]

    for start in "{", '{"city":', '{\n  "city":"R':
        assert json.loads(start + continued(start))["city"] in ("Oslo", "Rome")
    assert json.loads(continued("Here it is:"))["city"] in ("Oslo", "Rome")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        continued('{"town":')
    assert "cannot go on to match the schema" in failure.value.stdout


def test_only_the_allowed_tools_are_called(model):
    other = {"type": "function", "function": {"name": "time"}}
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [other]}}
    request = {"prompt": "Hi", "tools": [*TOOLS, other], "tool_choice": choice, "parallel_tool_calls": False}
    lines = batch([*model[0], "--reasoning", "off"], *[request] * 8)
    assert {line["tool_calls"][0]["function"]["name"] for line in lines} == {"time"}


def test_arguments_stream_as_they_are_written(model):
    with serving(*model[0], "--reasoning", "off") as server:
        chunks = server.chat(tools=TOOLS, stream=True, extra_body={"grammar": "root ::= " + CALL % "Oslo"})
        first, *rest = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or []]
    assert (first.function.name, first.type, first.index) == ("weather", "function", 0) and first.id
    assert [call.function.arguments for call in [first, *rest]] == list('{"city": "Oslo"}')
    assert {(call.id, call.function.name, call.index) for call in rest} == {(None, None, 0)}


def test_a_last_message_from_the_assistant_is_continued():
    messages = [*HELLO, {"role": "assistant", "content": "1. Mango\n2."}]
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n1. Mango\n2."
    flags = [LLAMA, "--temp", 0, "-n", 12]
    expected = run("-m", *flags, "--raw", "-p", prompt)
    with serving(*flags, "--chat-template", "chatml") as server:
        bodies = [{}, {"continue_final_message": True, "add_generation_prompt": False}, {"add_generation_prompt": True}]
        plain, flagged, closed = (server.chat(messages=messages, extra_body=body) for body in bodies)
    assert plain.choices[0].message.content == flagged.choices[0].message.content == expected["text"]
    assert plain.usage.prompt_tokens == len(expected["prompt_tokens"]) < closed.usage.prompt_tokens
