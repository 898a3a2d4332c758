"""Lists of prompts, `echo` and the routes for tokens, which are what lm-eval needs."""

import json
import os
import subprocess
import sys

import pytest
from serving import FIXTURES, LLAMA, serving


@pytest.fixture(scope="module")
def server():
    with serving(LLAMA, "--cache-type", "f32", "--parallel", 3) as started:
        yield started


def test_lm_eval_gets_the_likelihoods_of_transformers(server, tmp_path):
    task = {"task": "choices", "dataset_path": "json", "test_split": "test", "output_type": "multiple_choice"}
    task |= {"dataset_kwargs": {"data_files": {"test": str(FIXTURES / "likelihoods.json")}}}
    task |= {"doc_to_text": "question", "doc_to_choice": "choices", "doc_to_target": "answer"}
    (tmp_path / "choices.yaml").write_text(json.dumps(task))
    command = [sys.executable, "-m", "lm_eval", "--model", "local-completions", "--batch_size", "4", "--log_samples"]
    command += ["--model_args", f"model=any,base_url={server.url}/v1/completions", "--output_path", tmp_path]
    offline = {"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "PATH": os.defpath}
    subprocess.run([*command, "--tasks", tmp_path / "choices.yaml"], env=offline, check=True, cwd=tmp_path)

    samples = [json.loads(line) for line in next(tmp_path.rglob("samples_*.jsonl")).read_text().splitlines()]
    assert len(samples) == 3 and server.log.read_text().count("POST /v1/completions") == 3
    for sample in samples:
        given = [float(likelihood) for likelihood, _ in sample["filtered_resps"]]
        assert given == pytest.approx(sample["doc"]["likelihoods"], abs=2e-4)


def test_each_prompt_of_a_list_gets_the_choices_that_it_gets_alone(server):
    prompts = [f"Once {i}" for i in range(5)]
    options = {"model": "any", "seed": 1, "n": 2, "max_tokens": 8, "logprobs": 1, "echo": True}
    alone = [server.api.completions.create(prompt=prompt, **options) for prompt in prompts]
    together = server.api.completions.create(prompt=prompts, **options)
    assert [choice.index for choice in together.choices] == list(range(10))
    assert [(c.text, c.logprobs) for c in together.choices] == [(c.text, c.logprobs) for a in alone for c in a.choices]
    assert together.usage.total_tokens == sum(each.usage.total_tokens for each in alone)

    pieces = [chunk.choices[0] for chunk in server.api.completions.create(prompt=prompts, stream=True, **options)]
    for choice in together.choices:
        own = [piece for piece in pieces if piece.index == choice.index]
        assert "".join(piece.text for piece in own) == choice.text and own[-1].finish_reason == choice.finish_reason
        assert [each for piece in own for each in piece.logprobs.token_logprobs] == choice.logprobs.token_logprobs


def test_echo_gives_the_prompt_back_with_its_offsets(server):
    [choice] = server.api.completions.create(model="any", prompt="aé!", echo=True, logprobs=0, max_tokens=0).choices
    assert (choice.text, choice.logprobs.token_logprobs[0], choice.logprobs.top_logprobs[0]) == ("aé!", None, None)
    assert choice.logprobs.text_offset[-4:] == [0, 1, 2, 2] and choice.logprobs.tokens[-1] == "!"


def test_tokens_in_llama_cpps_keys_and_in_vllms(server):
    vocabulary = json.loads((LLAMA / "tokenizer.json").read_text())["model"]["vocab"]
    text, tokens = "xé<|im_end|>", [vocabulary["x"], vocabulary["Ã"], vocabulary["©"], 263]

    def post(route, **body):
        return server.http.post(route, json=body).json()

    assert post("/tokenize", content=text)["tokens"] == tokens
    assert post("/tokenize", prompt=text, add_special_tokens=False) == {"tokens": tokens, "count": 4}
    assert 263 not in post("/tokenize", content=text, parse_special=False)["tokens"]
    pieces = [each["piece"] for each in post("/tokenize", content=text, with_pieces=True)["tokens"]]
    assert pieces == ["x", [0xC3], [0xA9], "<|im_end|>"]
    assert post("/detokenize", tokens=tokens) == {"content": text, "prompt": text}
    assert post("/detokenize", tokens=[999])["error"]["code"] == post("/tokenize", content=1)["error"]["code"] == 400
    info = server.http.get("/tokenizer_info").json()
    config = json.loads((LLAMA / "tokenizer_config.json").read_text())
    assert all(info[key] == config[key] for key in ("bos_token", "eos_token", "chat_template"))
    assert server.api.models.list().data[0].context_length == info["model_max_length"] == 512
