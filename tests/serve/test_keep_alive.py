"""A stream that has nothing to say for a while."""

import json
from concurrent.futures import ThreadPoolExecutor

import ollama
from serving import HELLO, LLAMA, LONG_CONTEXT, serving

# For each route, what a client that only waits must see.
SIGNS = {
    "/v1/chat/completions": ": keep-alive",
    "/v1/messages": "event: ping",
    "/v1/responses": '"sequence_number":2',
    "/api/chat": '"done":false',
}


def test_each_protocol_sends_keep_alives_during_a_long_prompt():
    """The prompts would take far longer than the test, since the reference backend reads them."""
    messages = [HELLO[0] | {"content": "x" * 100_000}]
    with serving(LLAMA, *LONG_CONTEXT, "--device", "reference", "--disk-cache", "off") as server:

        def first_sign(route):
            body = {"messages": messages, "input": messages, "stream": True, "cache_salt": route}
            with server.http.stream("POST", route, json=body) as response:
                return next(line for line in response.iter_lines() if SIGNS[route] in line)

        with ThreadPoolExecutor(len(SIGNS)) as pool:
            lines = dict(zip(SIGNS, pool.map(first_sign, SIGNS), strict=True))
        assert server.metric("generated_tokens_total") == 0
        assert json.loads(lines["/v1/responses"][6:])["type"] == "response.in_progress"
        assert ollama.ChatResponse(**json.loads(lines["/api/chat"])).message.content == ""
