"""Tool calls with the publishers' templates. The model is random, so a grammar scripts what it writes."""

import json
import re

import openai
import pytest
from serving import HELLO, LLAMA, QWEN_TAGS, TEMPLATES, run, serving, with_tags

HARMONY_TAGS = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|constrain|>", "<|call|>", "<|return|>"]
# The template, its tags, and whether those are control tokens.
FORMATS = {
    "qwen3": ("Qwen-Qwen3-0.6B", QWEN_TAGS, False),
    "qwen3.5": ("Qwen3.5-4B", QWEN_TAGS, False),
    "llama3": ("meta-llama-Llama-3.1-8B-Instruct", ["<|python_tag|>"], True),
    "gpt-oss": ("openai-gpt-oss-120b", HARMONY_TAGS, True),
}
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Looks it up.", "parameters": CITY}}
    for name in ("weather", "time")
]
STRICT = [tool | {"function": tool["function"] | {"strict": True}} for tool in TOOLS]


@pytest.fixture(scope="module", params=FORMATS)
def server(request, tmp_path_factory):
    name, tags, are_control = FORMATS[request.param]
    if not TEMPLATES.exists():
        pytest.skip("the chat templates are absent")
    folder = tmp_path_factory.mktemp("model")
    ids = with_tags(folder, tags, are_control)
    with serving(folder, "--chat-template-file", TEMPLATES / f"{name}.jinja", "-c", 8192) as started:
        started.format, started.folder, started.template = request.param, folder, TEMPLATES / f"{name}.jinja"
        started.ids = ids
        started.brief = {ids[tag]: 3 for tag in ("</think>", "<|end|>") if tag in ids}  # so that thinking ends
        yield started


def calls_of(message):
    return [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]


def test_a_required_call_is_valid_and_can_be_answered(server):
    for seed in range(6):
        options = {"tools": TOOLS, "seed": seed, "logit_bias": server.brief, "parallel_tool_calls": False}
        options["tool_choice"] = "required" if seed % 2 else {"type": "function", "function": {"name": "time"}}
        choice = server.chat(**options).choices[0]
        [(name, arguments)] = calls_of(choice.message)
        assert name in ("time", "weather")[: 1 + seed % 2] and arguments["city"] in ("Oslo", "Rome")
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        with server.api.chat.completions.stream(model="any", messages=HELLO, **options) as stream:
            assert calls_of(stream.get_final_completion().choices[0].message) == [(name, arguments)]
    result = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "Sunny"}
    longer = server.chat(messages=[*HELLO, choice.message, result], tools=TOOLS, max_tokens=1)
    assert longer.usage.prompt_tokens > server.chat(tools=TOOLS, max_tokens=1).usage.prompt_tokens + 30


def test_a_required_call_may_have_a_schema_as_mcp_servers_write_it(server):
    cities = {
        "type": "array",
        "items": {"enum": ["Oslo", "Rome"], "format": "city"},
        "uniqueItems": True,
        "minItems": 2,
    }
    parameters = {"type": "object", "properties": {"cities": cities | {"x-order": 1}}, "required": ["cities"]}
    tools = [{"type": "function", "function": {"name": "route", "description": "Plans it.", "parameters": parameters}}]
    answer = server.chat(tools=tools, tool_choice="required", logit_bias=server.brief, parallel_tool_calls=False)
    [(_, arguments)] = calls_of(answer.choices[0].message)
    assert sorted(arguments["cities"]) == ["Oslo", "Rome"]


def test_what_cannot_be_enforced_is_left_out_of_a_strict_function(server):
    odd = {"properties": {"a": {"$ref": "other.json"}, "b": {"pattern": r"(a)\1"}}}
    tools = [
        {"type": "function", "function": {"name": name, "strict": True, "parameters": parameters}}
        for name, parameters in [("needs", odd | {"required": ["b"]}), ("may", odd)]
    ]
    options = {"tool_choice": "required", "logit_bias": server.brief, "parallel_tool_calls": False}
    answer = server.chat(tools=tools, **options)
    assert calls_of(answer.choices[0].message) == [("may", {})]
    whole, part = answer.warnings
    assert "'needs' cannot be called" in whole and "'may' is left out" in part and "other.json" in part
    assert list(server.chat(tools=tools, stream=True, **options))[0].warnings == answer.warnings
    with pytest.raises(openai.BadRequestError, match="'needs' cannot be called"):
        server.chat(tools=tools[:1], **options)


@pytest.mark.parametrize("server", ["qwen3"], indirect=True)
def test_thinking_may_stay_in_the_content(server):
    script = {"grammar": r'root ::= <think> "\nHm.\n" </think> "\n\nYes"', "reasoning_format": "none"}
    message = server.chat(extra_body=script, logit_bias={server.ids["</think>"]: 100}).choices[0].message
    assert message.content.endswith("<think>\nHm.\n</think>\n\nYes") and not hasattr(message, "reasoning_content")


def test_a_call_is_read_as_the_template_writes_it(server):
    text = {
        "qwen3": '<tool_call>\n{"name": "time", "arguments": {"city": "Rome"}}\n</tool_call>',
        "qwen3.5": "<tool_call>\n<function=time>\n<parameter=city>\nRome\n</parameter>\n</function>\n</tool_call>",
        "llama3": '{"name": "time", "parameters": {"city": "Rome"}}',
        "gpt-oss": "Look.<|end|><|start|>assistant to=functions.time<|channel|>commentary json"
        '<|message|>{"city": "Rome"}<|call|>',
    }[server.format]
    parts = [part for part in re.split(f"({'|'.join(map(re.escape, server.ids))})", text) if part]
    script = {"grammar": "root ::= " + " ".join(part if part in server.ids else json.dumps(part) for part in parts)}
    choice = server.chat(tools=TOOLS, logit_bias=server.brief, extra_body=script).choices[0]
    assert (calls_of(choice.message), choice.finish_reason) == ([("time", {"city": "Rome"})], "tool_calls")
    assert choice.message.content == ("Look." if server.format == "gpt-oss" else None)


@pytest.mark.parametrize("tools", [TOOLS, STRICT], ids=["plain", "strict"])
def test_a_function_is_called_rightly_or_not_at_all(server, tools):
    tags = [server.ids[tag] for tag in ("<tool_call>", "<|python_tag|>") if tag in server.ids]
    # For gpt-oss, the first letters of "to=" and "commentary", and the space before a recipient.
    openings = tags or run("-m", server.folder, "--raw", "-p", "tc ", "-n", 0)["prompt_tokens"][-3:]
    options = {"tools": tools, "reasoning_effort": "none", "parallel_tool_calls": False, "max_tokens": 400}
    biases = [server.brief | {server.ids["<|im_end|>"]: 10} | dict.fromkeys(openings, bias) for bias in (-30, 30) * 6]
    choices = [server.chat(seed=seed, logit_bias=bias, **options).choices[0] for seed, bias in enumerate(biases)]
    assert [choice.finish_reason for choice in choices] == ["stop", "tool_calls"] * 6
    made = [call for choice in choices for call in calls_of(choice.message)]
    assert all(name in ("weather", "time") and arguments["city"] in ("Oslo", "Rome") for name, arguments in made)


def test_an_answer_with_a_schema_holds_no_call(server):
    text = "x <tool_call><function=time></function></tool_call> y"
    bias = server.brief | {server.ids[tag]: -20 for tag in server.ids.keys() & {"<tool_call>"}}
    options = {"tools": STRICT, "logit_bias": bias, "extra_body": {"json_schema": {"const": text}}}
    contents = {server.chat(seed=seed, temperature=3, **options).choices[0].message.content for seed in range(12)}
    assert contents - {None} == {json.dumps(text)}


@pytest.mark.parametrize("server", ["llama3"], indirect=True)
def test_an_answer_with_a_functions_name_is_no_call(server):
    answer = {"name": "time", "age": 3}
    options = {"tools": STRICT, "extra_body": {"json_schema": {"const": answer}}}
    messages = [server.chat(seed=seed, temperature=3, **options).choices[0].message for seed in range(24)]
    assert answer in [json.loads(message.content) for message in messages if message.content]
    assert all("city" in arguments for message in messages for _, arguments in calls_of(message))


@pytest.mark.parametrize("name", ["get time", "t" * 128, "t" * 129], ids=len)
def test_a_function_is_called_by_its_whole_name(server, name):
    tools = [{"type": "function", "function": TOOLS[0]["function"] | {"name": name}}]
    options = {"tools": tools, "tool_choice": "required", "logit_bias": server.brief, "parallel_tool_calls": False}
    assert [called for called, _ in calls_of(server.chat(**options).choices[0].message)] == [name]


def test_thinking_comes_before_the_schema(server):
    schema = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    messages = [
        server.chat(response_format=schema, seed=seed, logit_bias=server.brief, temperature=3).choices[0].message
        for seed in range(12)
    ]
    assert all(json.loads(message.content)["city"] in ("Oslo", "Rome") for message in messages)
    assert any(hasattr(message, "reasoning_content") for message in messages) == (server.format != "llama3")


def test_a_template_without_tools_is_refused():
    with serving(LLAMA) as server:
        with pytest.raises(openai.BadRequestError, match="has no tool calls"):
            server.chat(tools=TOOLS)
        assert server.chat(tools=TOOLS, tool_choice="none", max_tokens=1).choices[0].message.tool_calls is None
