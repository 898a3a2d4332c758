"""OpenAI's Responses API, through its SDK."""

import json
import re
from typing import Literal

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from serving import HELLO, LLAMA, call_text, events_of, serving, steering

CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
TIME = {"type": "function", "name": "time", "description": "Looks it up.", "parameters": CITY, "strict": False}
TOOLS = [TIME, {"type": "namespace", "name": "sky", "description": "", "tools": [TIME | {"name": "weather"}]}]
FUNCTIONS = [
    {"type": "function", "function": {"name": name, "description": "Looks it up.", "parameters": CITY}}
    for name in ("time", "sky__weather")
]
ANSWER = "Look é.\n" + call_text("sky__weather", city="Oslo")


def request(text=None, salt="", **options):
    extra = {"seed": 0, "cache_salt": salt} | (steering(text, thinks=text == ANSWER) if text else {})
    return {"model": "any", "input": "Hello", "extra_body": extra} | options


def test_thinking_text_and_a_namespaced_call_streamed_or_not(qwen):
    whole = qwen.api.responses.create(**request(ANSWER, tools=TOOLS))
    Response.model_validate(whole.to_dict())
    with qwen.api.responses.stream(**request(ANSWER, tools=TOOLS)) as stream:
        streamed = stream.get_final_response()
    for response in (whole, streamed, qwen.api.responses.retrieve(whole.id)):
        thought, _, call = response.output
        assert (thought.content[0].text, response.output_text, response.status) == ("Hm", "Look é.", "completed")
        assert (call.namespace, call.name, json.loads(call.arguments)) == ("sky", "weather", {"city": "Oslo"})
    usage = streamed.usage
    assert usage.input_tokens_details.cached_tokens == usage.input_tokens - 1
    assert 0 < usage.output_tokens_details.reasoning_tokens < usage.output_tokens
    assert qwen.api.responses.input_tokens.count(input="Hello", tools=TOOLS).input_tokens == usage.input_tokens


def test_the_whole_sequence_of_events(qwen):
    body = request(ANSWER, tools=TOOLS, stream=True)
    events = events_of(qwen.http.post("/v1/responses", json=body.pop("extra_body") | body))
    for event in events:
        pydantic.TypeAdapter(ResponseStreamEvent).validate_python(event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    text = "output_item.added content_part.added ({0}.delta )+{0}.done content_part.done output_item.done "
    call = "output_item.added (function_call_arguments.delta )+function_call_arguments.done output_item.done "
    order = "created in_progress " + text.format("reasoning_text") + text.format("output_text") + call + "completed"
    assert re.fullmatch(order, " ".join(event["type"].removeprefix("response.") for event in events))
    items = events[-1]["response"]["output"]
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == items
    deltas = ["".join(e.get("delta", "") for e in events if e.get("item_id") == item["id"]) for item in items]
    assert deltas == ["Hm", "Look é.", items[2]["arguments"]]


@pytest.mark.parametrize("way", ["previous", "items", "references"])
def test_a_round_trip_has_the_prompt_of_the_same_chat(qwen, cached_as, way):
    first = qwen.api.responses.create(**request(ANSWER, tools=TOOLS, instructions="This is not carried over."))
    call = first.output[2]
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny"}
    history = {
        "previous": {"previous_response_id": first.id, "input": [result]},
        "items": {"input": [*HELLO, *first.output, result]},
        "references": {
            "input": [*HELLO, *({"type": "item_reference", "id": each.id} for each in first.output), result]
        },
    }[way]
    tools = [*TOOLS, {"type": "web_search"}]
    second = qwen.api.responses.create(**request("Yes", way, tools=tools, instructions="Be brief.", **history))
    calls = [
        {"id": call.call_id, "type": "function", "function": {"name": "sky__weather", "arguments": call.arguments}}
    ]
    same = [{"role": "system", "content": "Be brief."}, *HELLO]
    same += [{"role": "assistant", "reasoning_content": "Hm", "content": "Look é.", "tool_calls": calls}]
    same += [{"role": "tool", "tool_call_id": call.call_id, "content": "Sunny"}]
    assert cached_as(way, second.usage.input_tokens, messages=same, tools=FUNCTIONS)


def test_a_custom_tool_takes_a_free_text(qwen):
    tools = [{"type": "custom", "name": "patch"}]
    with qwen.api.responses.stream(**request(call_text("patch", input='a\n"b"'), tools=tools)) as stream:
        [call] = stream.get_final_response().output
    assert (call.type, call.name, call.input) == ("custom_tool_call", "patch", 'a\n"b"')


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Rome"]


def test_a_format_a_chosen_tool_and_a_limit(qwen):
    plain = {"reasoning": {"effort": "none"}}
    assert isinstance(qwen.api.responses.parse(**request(text_format=Place, **plain)).output_parsed, Place)
    [call] = qwen.api.responses.create(
        **request(tools=TOOLS, tool_choice={"type": "function", "name": "time"}, **plain)
    ).output
    assert call.name == "time"
    cut = qwen.api.responses.create(**request("one two three", max_output_tokens=3))
    assert (cut.output_text, cut.status, cut.incomplete_details.reason) == ("one", "incomplete", "max_output_tokens")


def test_a_response_is_stored_for_its_own_key_unless_that_is_refused(qwen):
    kept, unkept = (qwen.api.responses.create(**request("a", store=store)).id for store in (True, False))
    with pytest.raises(openai.NotFoundError):
        qwen.client("another").responses.create(**request("a", previous_response_id=kept))
    qwen.api.responses.delete(kept)
    for gone in (kept, unkept):
        with pytest.raises(openai.NotFoundError) as raised:
            qwen.api.responses.create(**request("a", previous_response_id=gone))
        assert raised.value.code == "previous_response_not_found"


def test_the_store_drops_the_least_recently_used():
    with serving(LLAMA) as server:
        large = request(max_output_tokens=1, metadata={"filler": "x" * 2**22})
        used, old, *_ = (server.api.responses.create(**large).id for _ in range(7))
        server.api.responses.retrieve(used)
        server.api.responses.create(**large)
        assert server.api.responses.retrieve(used).id == used
        with pytest.raises(openai.NotFoundError):
            server.api.responses.retrieve(old)


def test_errors(qwen):
    image = [{"role": "user", "content": [{"type": "input_image"}]}]
    for changes in [{"input": []}, {"input": image}, {"background": True}, {"tool_choice": {"type": "web_search"}}]:
        with pytest.raises(openai.BadRequestError):
            qwen.api.responses.create(**request(**changes))
    with pytest.raises(openai.BadRequestError) as raised:
        qwen.api.responses.create(**request(input="x" * 5000))
    assert raised.value.code == "context_length_exceeded"
    with pytest.raises(openai.APIError, match="maximum context length is 4096"):
        list(qwen.api.responses.create(**request(input="x" * 5000, stream=True)))
