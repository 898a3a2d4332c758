"""However a model thinks, the answer that follows keeps to its constraint."""

import pytest
from serving import run, serving, with_tags

HARMONY = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>"]
SPELLED = "a</think>b"


@pytest.mark.parametrize("are_control", [False, True])
@pytest.mark.parametrize(
    "tags", [["<think>", "</think>"], ["[THINK]", "[/THINK]"], ["<|channel>", "<channel|>"], HARMONY], ids="".join
)
def test_nothing_in_the_thinking_ends_it_early(tmp_path, tags, are_control):
    ids = with_tags(tmp_path, [*tags, SPELLED], are_control)
    (tmp_path / "template").write_text("<|start|>assistant" if tags == HARMONY else "Answer:")
    with serving(tmp_path, "--chat-template-file", tmp_path / "template", "-c", 8192) as server:
        options = {"temperature": 3, "logit_bias": dict.fromkeys(ids.values(), 3)}
        options["extra_body"] = {"grammar": r'root ::= "\n yes" <|im_end|>', "top_k": 0, "min_p": 0}
        choices = [server.chat(seed=seed, **options).choices[0] for seed in range(100)]
    assert {(choice.message.content, choice.finish_reason) for choice in choices} == {("\n yes", "stop")}
    assert sum(hasattr(choice.message, "reasoning_content") for choice in choices) > 10


@pytest.mark.parametrize("are_control", [False, True])
def test_the_end_of_thinking_that_a_raw_prompt_opened_is_shown(tmp_path, are_control):
    ids = with_tags(tmp_path, ["<think>", "</think>"], are_control)
    flags = ["--raw", "-p", "a<think>", "-s", 0, "-l", ids["</think>"] + "+100", "--grammar", 'root ::= "yes"']
    assert run("-m", tmp_path, *flags)["text"] == "</think>\n\nyes"
