"""A key of OpenAI's, llama-server's or vLLM's that changes the answer is honoured or refused, in batches too."""

import json
import re
import subprocess

import jsonschema
import pytest
from serving import FIXTURES, HELLO, INFER, LLAMA, run, serving

CHAT = "/v1/chat/completions"
SCHEMA = {"type": "object", "properties": {"c": {"enum": [1, 2]}}, "required": ["c"], "additionalProperties": False}
CHOICES = ["red", 'a "b" \\ c\nd', "é|ü"]
REGEXES = [r"\d{3}-[a-c]+\.", r"^(yes|no)$", r"ab|c[^\x00-\x7f]", r'(?!a)[ab]["\\]\s?']
# The defaults in their sources, which clients often send.
NEUTRAL = {
    **{"n": 1, "modalities": ["text"], "function_call": "none", "user": "u", "store": False, "top_logprobs": 0},
    **{"mirostat": 0, "mirostat_tau": 5.0, "dynatemp_range": 0.0, "dynatemp_exponent": 1.0, "top_n_sigma": -1.0},
    **{"adaptive_target": -1.0, "min_keep": 0, "n_probs": 0, "n_keep": 0, "cache_prompt": True, "lora": []},
    **{"samplers": "penalties dry top_n_sigma top_k typ_p top_p min_p xtc temperature".split(), "typical_p": 1.0},
    **{"use_beam_search": False, "length_penalty": 1.0, "stop_token_ids": [], "min_tokens": 0, "bad_words": []},
    **{"skip_special_tokens": True, "add_generation_prompt": True, "continue_final_message": False, "priority": 0},
    **{"add_special_tokens": False, "include_reasoning": True, "structured_outputs": None, "guided_json": None},
}
REFUSED = {
    **{"best_of": 2, "audio": {"voice": "x"}, "modalities": ["audio"], "web_search_options": {}, "verbosity": "low"},
    **{"function_call": {"name": "f"}, "top_logprobs": 2, "n_cmpl": 2, "n_probs": 3, "n_indent": 4, "min_keep": 5},
    **{"mirostat": 2, "dynatemp_range": 0.5, "top_n_sigma": 1, "adaptive_target": 0, "t_max_predict_ms": 100},
    **{"grammar_lazy": True, "reasoning_format": "x", "reasoning_budget_tokens": "x", "include_reasoning": False},
    **{"continue_final_message": 2, "chat_template": "x", "use_beam_search": True, "min_tokens": 3},
    **{"include_stop_str_in_output": True, "skip_special_tokens": False, "allowed_token_ids": [1], "bad_words": ["a"]},
    **{"truncate_prompt_tokens": 2, "prompt_logprobs": 0, "add_special_tokens": True, "return_token_ids": True},
    **{"guided_whitespace_pattern": "", "structured_outputs": {"structural_tag": "{}"}, "guided_grammar": "start: X"},
    **{"guided_choice": [], "guided_regex": 1},
}


@pytest.fixture(scope="module")
def server():
    with serving(LLAMA) as started:
        yield started


def bodies(changes):
    return [{"messages": HELLO, "max_tokens": 200, "seed": seed} | each for seed, each in enumerate(changes)]


@pytest.fixture(params=["server", "batch"])
def ask(request, server):
    """Gives for each request its answer, or an error's message in a tuple."""

    def from_server(changes):
        responses = [server.http.post(CHAT, content=json.dumps(body)).json() for body in bodies(changes)]
        return [(r["error"]["message"],) if "error" in r else r["choices"][0]["message"]["content"] for r in responses]

    def from_batch(changes):
        records = "".join(json.dumps(body) + "\n" for body in bodies(changes))
        command = [INFER, "batch", "-m", LLAMA, "-t", "1", "--device", "cpu"]
        output = subprocess.run(command, input=records.encode(), capture_output=True).stdout
        lines = [json.loads(line) for line in output.splitlines()]
        assert len(lines) == len(changes)
        return [(line["error"],) if "error" in line else line["text"] for line in lines]

    return from_server if request.param == "server" else from_batch


def both_forms(kind, value):
    return [{"guided_" + kind: value}, {"structured_outputs": {kind: value}}]


def test_schemas_are_enforced(ask):
    any_object = {"response_format": {"type": "json_object"}}
    more = [any_object | {"json_schema": SCHEMA}, {"guided_json": SCHEMA, "structured_outputs": {"json_object": True}}]
    for text in ask(both_forms("json", SCHEMA) + both_forms("json", json.dumps(SCHEMA)) + more):
        jsonschema.validate(json.loads(text), SCHEMA)
    assert ask([{"structured_outputs": {"json_object": True}, "logit_bias": {"}": 100}}]) == ["{}"]


def test_choices_and_grammars_are_enforced(ask):
    assert set(ask([each | {"temperature": 9, "top_k": 0} for each in both_forms("choice", CHOICES)] * 15)) == {
        *CHOICES
    }
    assert ask(both_forms("grammar", 'root ::= "one"')) == ["one", "one"]


def test_a_regex_matches_the_whole_answer(ask):
    for regex in REGEXES:
        for text in ask(both_forms("regex", regex) * 2):
            assert re.fullmatch(regex, text), regex
    assert set(ask([{"guided_regex": "a|b?c", "temperature": 9}] * 30)) == {"a", "bc", "c"}
    errors = ask([{"guided_regex": regex} for regex in ["a)|(b", r"(a)\1", "(?=a)b"]])
    for (error,), cause in zip(errors, ["not opened", "not supported", "no text can match"], strict=True):
        assert cause in error


def test_two_constraints_are_refused(ask):
    [(error,)] = ask([{"guided_choice": ["a"], "json_schema": SCHEMA}])
    assert "json_schema and guided_choice" in error


def test_what_is_missing_is_refused_by_name(ask):
    for key, (error,) in zip(REFUSED, ask([{key: value} for key, value in REFUSED.items()]), strict=True):
        assert key in error


def test_neutral_values_change_nothing(ask):
    plain, padded = ask([{"seed": 1, "max_tokens": 9}, {"seed": 1, "max_tokens": 9} | NEUTRAL])
    assert isinstance(plain, str) and padded == plain


def test_other_spellings_of_nothing_change_nothing(ask):
    keys = ["grammar", "json_schema", "response_format", "structured_outputs", "guided_json", "guided_regex"]
    spellings = [{key: ""} for key in keys] + both_forms("choice", "") + [{"json_schema": {}, "grammar": ""}]
    spellings += [{"n": "1", "mirostat": "0", "echo": "false", "top_logprobs": "0"}, {"reasoning_format": "none"}]
    spellings += [{"top_n_sigma": -0.01, "dynatemp_range": -1, "adaptive_target": "-0.01"}]
    plain, *others = ask([{"seed": 1, "max_tokens": 9} | each for each in [{}, *spellings]])
    assert isinstance(plain, str) and others == [plain] * len(spellings)


def test_an_empty_schema_is_any_object(ask):
    forms = [{"response_format": {"type": "json_object", "schema": {}}}, {"json_schema": {}}, {"guided_json": "{}"}]
    assert ask([each | {"logit_bias": {"}": 100, '"': 50}} for each in forms]) == ["{}"] * 3


def test_half_a_surrogate_pair_is_the_replacement_character(ask):
    texts = ["cut \ud83c", "\udf89 x", "\ud83c\ud83c\udf89\udf89", "\ud83c\n", "\\ud83c \\\ud83c", "\udf89\ud83c"]
    right = [text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for text in texts]
    assert ask([{"guided_choice": [text]} for text in texts]) == right
    asked = [{"messages": [{"role": "user", "content": t}], "seed": 1, "max_tokens": 9} for t in (texts[0], right[0])]
    broken, clean = ask(asked)
    assert isinstance(clean, str) and broken == clean


def test_the_template_gets_documents_and_the_switch_for_its_last_header(tmp_path):
    (tmp_path / "t.jinja").write_text("{{ documents[0].text }}{{ '12345' if add_generation_prompt }}")
    with serving(LLAMA, "--chat-template-file", tmp_path / "t.jinja") as server:
        body = {"documents": [{"text": "678"}]}
        answers = [server.chat(max_tokens=1, extra_body=body | {"add_generation_prompt": x}) for x in (True, False)]
    right = [len(run("-m", LLAMA, "--raw", "-p", text, "-n", 0)["prompt_tokens"]) for text in ("67812345", "678")]
    assert [answer.usage.prompt_tokens for answer in answers] == right


def test_lora_sets_the_scales():
    adapter = FIXTURES / "adapters/llama"
    right = run("-m", LLAMA, "-p", "Hello", "--temp", 0, "-n", 20, "--lora", f"{adapter}:0.5")["text"]
    with serving(LLAMA, "--alias", "any", "--lora", adapter) as server:
        bodies = [{"lora": [{"id": 0, "scale": 0.5}]}, {}]
        texts = [server.chat(temperature=0, max_tokens=20, extra_body=b).choices[0].message.content for b in bodies]
    assert texts[0] == right != texts[1]
