"""Anthropic's Messages API, through its SDK."""

import json
import re

import anthropic
import pydantic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from serving import HELLO, LLAMA, call_text, events_of, serving, steering

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
TOOLS = [{"name": name, "description": "Looks it up.", "input_schema": CITY} for name in ("weather", "time")]
FUNCTIONS = [
    {"type": "function", "function": {"name": tool["name"], "description": "Looks it up.", "parameters": CITY}}
    for tool in TOOLS
]
THINKING = {"type": "enabled", "budget_tokens": 1024}
ANSWER = "Look é.\n" + call_text("time", city="Rome") + "\n" + call_text("weather", city="Oslo")


def client_of(server, **keys):
    transport = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(base_url=server.url, max_retries=0, http_client=transport, **keys or {"api_key": "none"})


def request(text=None, **options):
    extra = options.pop("extra_body", {}) | (steering(text, thinks=text == ANSWER) if text else {})
    return {"model": "any", "max_tokens": 500, "messages": HELLO, "extra_body": extra | {"seed": 0}} | options


def blocks_of(message):
    keys = ("type", "thinking", "text", "name", "input")
    return [tuple(block[key] for key in keys if key in block) for block in message.to_dict()["content"]]


def test_thinking_text_and_calls_streamed_or_not(qwen):
    client = client_of(qwen)
    options = request(ANSWER, tools=TOOLS, thinking=THINKING)
    whole = client.messages.create(**options)
    with client.messages.stream(**options) as stream:
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        assert blocks_of(message) == [
            ("thinking", "Hm"),
            ("text", "Look é."),
            ("tool_use", "time", {"city": "Rome"}),
            ("tool_use", "weather", {"city": "Oslo"}),
        ]
        assert message.stop_reason == "tool_use" and message.content[0].signature
        assert message.content[2].id != message.content[3].id
    Message.model_validate(whole.to_dict())
    count = client.messages.count_tokens(model="any", messages=HELLO, tools=TOOLS, thinking=THINKING).input_tokens
    assert (streamed.usage.input_tokens, streamed.usage.cache_read_input_tokens) == (1, count - 1)
    assert streamed.usage.output_tokens == whole.usage.output_tokens > whole.usage.output_tokens_details.thinking_tokens


def test_the_events_have_the_order_and_the_form_of_the_specification(qwen):
    body = request(ANSWER, tools=TOOLS, thinking=THINKING, stream=True)
    response = qwen.http.post("/v1/messages?beta=true", json=body.pop("extra_body") | body)
    events = events_of(response)
    for event in events:
        pydantic.TypeAdapter(RawMessageStreamEvent).validate_python(event)
    names = re.findall("^event: (.*)", response.text, re.M)
    assert names == [event["type"] for event in events]
    block = "content_block_start (content_block_delta )+content_block_stop "
    assert re.fullmatch(f"message_start ({block}){{4}}message_delta message_stop", " ".join(names))


def test_a_round_trip_has_the_prompt_of_the_same_conversation_in_openais_form(qwen, cached_as):
    client = client_of(qwen)
    first = client.messages.create(**request(ANSWER, tools=TOOLS, thinking=THINKING))
    ids = [block.id for block in first.content[2:]]
    results = [
        {"type": "tool_result", "tool_use_id": ids[0], "content": "Noon"},
        {"type": "tool_result", "tool_use_id": ids[1], "content": [{"type": "text", "text": "Down"}], "is_error": True},
    ]
    system = [{"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1.358.32e;"}]
    system += [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    messages = [*HELLO, {"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    options = request("Yes", system=system, messages=messages, tools=[*TOOLS, hosted], thinking={"type": "adaptive"})
    options["extra_body"]["cache_salt"] = "trip"
    tokens = client.messages.create(**options).usage.input_tokens

    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps({"city": city})}}
        for id, name, city in zip(ids, ("time", "weather"), ("Rome", "Oslo"), strict=True)
    ]
    same = [{"role": "system", "content": "Be brief."}, *HELLO]
    same += [{"role": "assistant", "reasoning_content": "Hm", "content": "Look é.", "tool_calls": calls}]
    same += [
        {"role": "tool", "tool_call_id": ids[i], "content": text} for i, text in enumerate(["Noon", "Error: Down"])
    ]
    assert cached_as("trip", tokens, messages=same, tools=FUNCTIONS)


def test_thinking_is_off_unless_it_is_asked_for(qwen, cached_as):
    message = client_of(qwen).messages.create(**request("Yes", extra_body={"cache_salt": "off"}))
    assert blocks_of(message) == [("text", "Yes")] and message.stop_reason == "end_turn"
    off = {"chat_template_kwargs": {"enable_thinking": False}}
    assert cached_as("off", message.usage.input_tokens, extra_body=off)


def test_a_system_message_does_not_come_after_the_users_words(qwen, cached_as):
    messages = [*HELLO, {"role": "system", "content": "Notes"}]
    options = request("Yes", messages=messages, thinking=THINKING, extra_body={"cache_salt": "notes"})
    tokens = client_of(qwen).messages.create(**options).usage.input_tokens
    same = [{"role": "user", "content": "<system-reminder>\nNotes\n</system-reminder>\nHello"}]
    assert cached_as("notes", tokens, messages=same)


def test_the_sdks_tool_runner_keeps_its_conversation(qwen):
    """It asks for a thread first, and would then send only what is new."""

    @anthropic.beta_tool
    def time(city: str) -> str:
        """Looks it up."""
        return "Noon"

    options = request(call_text("time", city="Rome"), tools=[time], max_iterations=2)
    first, second = (message.usage for message in client_of(qwen).beta.messages.tool_runner(**options))
    assert second.cache_read_input_tokens > 0.9 * (first.input_tokens + first.cache_read_input_tokens)


def test_why_it_stopped(qwen):
    create = client_of(qwen).messages.create
    stopped = create(**request("one two three", stop_sequences=["x", "two"]))
    assert (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence) == ("one ", "stop_sequence", "two")
    assert create(**request("one two three", max_tokens=3)).stop_reason == "max_tokens"
    full = request(messages=[{"role": "user", "content": "x" * 4000}], extra_body={"ignore_eos": True})
    assert create(**full).stop_reason == "model_context_window_exceeded"


def test_a_chosen_tool_a_format_and_a_prefill(qwen):
    create = client_of(qwen).messages.create
    [call] = create(**request(tools=TOOLS, tool_choice={"type": "tool", "name": "time"})).content
    assert call.name == "time" and call.input["city"] in ("Oslo", "Rome")
    config = {"format": {"type": "json_schema", "schema": CITY | {"additionalProperties": False}}}
    assert json.loads(create(**request(output_config=config)).content[0].text)["city"] in ("Oslo", "Rome")
    begun = [*HELLO, {"role": "assistant", "content": '{"city": "Ro'}]
    assert create(**request(output_config=config, messages=begun)).content[0].text == 'me"}'


def test_loading_a_deferred_tool_leaves_the_start_of_the_prompt_alone(qwen):
    client = client_of(qwen)
    tools = [TOOLS[0], TOOLS[1] | {"defer_loading": True}]
    count = client.messages.count_tokens
    listed = count(model="any", messages=HELLO, tools=TOOLS[:1], thinking=THINKING).input_tokens
    assert count(model="any", messages=HELLO, tools=tools, thinking=THINKING).input_tokens == listed
    searched = [*tools, {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}]
    assert count(model="any", messages=HELLO, tools=searched, thinking=THINKING).input_tokens > listed + 100
    choice = {"tool_choice": {"type": "tool", "name": "time"}}
    with pytest.raises(anthropic.BadRequestError, match="not among the tools"):
        client.messages.create(**request(tools=tools, **choice))

    first = client.messages.create(
        **request(call_text("weather", city="Oslo"), tools=tools, extra_body={"cache_salt": "d"})
    )
    found = [{"type": "tool_reference", "tool_name": "time"}, {"type": "image", "source": {}}]
    result = {"type": "tool_result", "tool_use_id": first.content[0].id, "content": found}
    messages = [*HELLO, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    second = client.messages.create(**request(messages=messages, tools=tools, extra_body={"cache_salt": "d"}, **choice))
    assert second.content[0].name == "time" and second.usage.cache_read_input_tokens >= listed


def test_errors_have_anthropics_form(qwen):
    image = [{"role": "user", "content": [{"type": "image", "source": {}}]}]
    for changes in [
        {"messages": []},
        {"messages": image},
        {"messages": [{"role": "tool", "content": "a"}]},
        {"tools": [{}]},
    ]:
        with pytest.raises(anthropic.BadRequestError) as raised:
            client_of(qwen).messages.create(**request(**changes))
        assert (raised.value.body["type"], raised.value.body["error"]["type"]) == ("error", "invalid_request_error")
    long = [{"role": "user", "content": "x" * 5000}]
    tokens = client_of(qwen).messages.count_tokens(model="any", messages=long).input_tokens
    for stream in (False, True):
        with pytest.raises(anthropic.BadRequestError, match=f"prompt is too long: {tokens} tokens > 4095 maximum"):
            client_of(qwen).messages.create(**request(messages=long, stream=stream))


def test_the_key_may_be_in_either_header_and_is_one_user():
    with serving(LLAMA, "--api-key", "one", "--api-key", "two") as server:
        keys = [{"api_key": "one"}, {"auth_token": "one"}, {"api_key": "two"}]
        usages = [client_of(server, **each).messages.create(**request(max_tokens=1)).usage for each in keys]
        assert [usage.cache_read_input_tokens > 0 for usage in usages] == [False, True, False]
        assert server.http.get("/v1/models", headers={"x-api-key": "two", "Authorization": "Bearer wrong"}).is_success
        [model] = client_of(server, api_key="one").models.list()
        assert (model.id, model.type, model.max_input_tokens) == ("llama", "model", 512)
        with pytest.raises(anthropic.AuthenticationError) as raised:
            client_of(server, api_key="wrong").models.list()
        assert raised.value.body["error"]["type"] == "authentication_error"
        assert "GET /v1/models: refused with status 401" in server.log.read_text()
        assert "POST /v1/messages: llama; prompt" in server.log.read_text()
