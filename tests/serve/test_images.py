"""Images in each protocol and command. The question is that of make_seeing_models.py, with transformers' answer."""

import base64
import json
import shutil
import socket
import subprocess

import anthropic
import gguf
import numpy as np
import ollama
import openai
import pytest
from serving import FIXTURES, INFER, run, serving

MODEL = FIXTURES / "seeing/mistral3"
FILES = [FIXTURES / "pictures" / name for name in ("wide.png", "tall.jpg")]
ENCODED = [base64.b64encode(file.read_bytes()).decode() for file in FILES]
URLS = [f"data:image/{kind};base64,{data}" for kind, data in zip(("png", "jpeg"), ENCODED, strict=True)]
EXPECTED = {tensor.name: tensor.data for tensor in gguf.GGUFReader(FIXTURES / "seeing/expected.gguf").tensors}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def block(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


QUESTION = user(text("Is"), image(URLS[0]), text("in"), image(URLS[1]), text("?"))


@pytest.fixture(scope="module")
def seeing():
    with serving(MODEL, "--cache-type", "f32", "-c", 4096) as server:
        transport = anthropic.DefaultHttpxClient(trust_env=False)
        server.claude = anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0, http_client=transport)
        yield server


def is_cached(server, messages, salt):
    """Whether an earlier request had just this prompt, with the same images."""
    usage = server.chat(messages=messages, max_tokens=1, extra_body={"cache_salt": salt}).usage
    return usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1


def test_openai_agrees_with_transformers(seeing):
    answer = seeing.chat(messages=QUESTION, max_tokens=6, temperature=0, logprobs=True, extra_body={"ignore_eos": True})
    logits = EXPECTED["mistral3"]
    expected = logits.max(1) - np.log(np.exp(logits).sum(1))
    assert np.allclose([each.logprob for each in answer.choices[0].logprobs.content], expected, atol=2e-4)
    assert answer.usage.prompt_tokens == len(EXPECTED["mistral3 prompt"])


def test_anthropic(seeing):
    parts = user(text("Is"), block(ENCODED[0]), text("in"), block(ENCODED[1]), text("?"))
    seeing.claude.messages.create(model="any", messages=parts, max_tokens=1, extra_body={"cache_salt": "a"})
    assert is_cached(seeing, QUESTION, "a")
    assert seeing.claude.messages.count_tokens(model="any", messages=parts).input_tokens == len(
        EXPECTED["mistral3 prompt"]
    )


def test_responses_keep_their_images(seeing):
    wide, tall = ({"type": "input_image", "image_url": url} for url in URLS)
    parts = user(text("Is", "input_text"), wide, text("in", "input_text"), tall, text("?", "input_text"))
    common = {"model": "any", "max_output_tokens": 1, "temperature": 0, "extra_body": {"cache_salt": "r"}}
    first = seeing.api.responses.create(input=parts, **common)
    assert is_cached(seeing, QUESTION, "r")
    second = seeing.api.responses.create(input="Why?", previous_response_id=first.id, **common)
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens


def test_ollama(seeing):
    client = ollama.Client(seeing.url, trust_env=False, headers={"Authorization": "Bearer none"})
    client.chat("mistral3", [{"role": "user", "content": "Chat", "images": FILES}], options={"num_predict": 1})
    client.generate("mistral3", "Generate", images=FILES, options={"num_predict": 1})
    for words in ("Chat", "Generate"):
        assert is_cached(seeing, user(*map(image, URLS), text(words)), "")
    assert "vision" in client.show("mistral3").capabilities


def test_a_tools_result_may_have_an_image(seeing):
    def tokens(*more):
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]}
        result = user({"type": "tool_result", "tool_use_id": "1", "content": [text("Here"), *more]})
        claude = seeing.claude.messages.count_tokens(model="any", messages=[*user(text("a")), call, *result])
        call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        result = {"role": "tool", "tool_call_id": "1", "content": [text("Here"), *[image(URLS[0])] * len(more)]}
        chat = seeing.chat(
            messages=[*user(text("a")), {"role": "assistant", "tool_calls": [call]}, result], max_tokens=1
        )
        output = [text("Here", "input_text"), *[{"type": "input_image", "image_url": URLS[0]}] * len(more)]
        items = [{"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"}]
        items += [{"type": "function_call_output", "call_id": "1", "output": output}]
        response = seeing.api.responses.create(model="any", input=items, max_output_tokens=1)
        return np.array([claude.input_tokens, chat.usage.prompt_tokens, response.usage.input_tokens])

    assert list(tokens(block(ENCODED[0])) - tokens()) == [4 * 7] * 3  # four rows of six, each with a token after it


def test_no_address_or_path_is_opened(seeing):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url in (f"http://127.0.0.1:{listener.getsockname()[1]}/a.png", FILES[0].as_uri(), str(FILES[0])):
            with pytest.raises(openai.BadRequestError, match="must be inline"):
                seeing.chat(messages=user(image(url)))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("stream", [False, True])
def test_bad_images_get_one_line(seeing, qwen, stream):
    cut = base64.b64encode(FILES[1].read_bytes()[:900]).decode()
    for server, data, cause in [(seeing, cut, "damaged"), (seeing, "?!", "base64"), (qwen, ENCODED[0], "cannot see")]:
        with pytest.raises(openai.BadRequestError, match=cause):
            server.chat(messages=user(image(f"data:image/png;base64,{data}")), stream=stream)


def test_a_photo_may_be_larger_than_any_text(seeing):
    padded = base64.b64encode(FILES[1].read_bytes() + bytes(20 << 20)).decode()
    assert seeing.chat(messages=user(image(f"data:image/jpeg;base64,{padded}")), max_tokens=1).choices


def test_run_chat_and_batch_give_the_servers_answer(seeing, tmp_path):
    expected = seeing.chat(messages=user(*map(image, URLS), text("a")), max_tokens=8, temperature=0).choices[0].message
    flags = ["-m", MODEL, "--cache-type", "f32", "--temp", "0", "-n", "8"]
    assert run(*flags, "--image", FILES[0], "--image", FILES[1], "-p", "a")["text"] == expected.content
    for file in FILES:
        shutil.copy(file, tmp_path)
    for name, content, more in [
        ("in.jsonl", json.dumps({"prompt": "a", "images": ["wide.png", "tall.jpg"]}), []),
        ("in.csv", "prompt,Image,images\na,wide.png,tall.jpg", []),
        ("in.csv", "prompt,photos\na,\"['wide.png', 'tall.jpg']\"", ["--image-field", "photos"]),
        ("in.tsv", 'q\tx\na\t["wide.png", "tall.jpg"]', ["--image-field", "x", "--prompt-template", "{{ q }}"]),
    ]:
        (tmp_path / name).write_text(content + "\n")
        batch = subprocess.check_output([INFER, "batch", *flags, "--device", "cpu", "-i", tmp_path / name, *more])
        assert json.loads(batch)["text"] == expected.content, content


def test_a_batch_says_when_it_would_not_see(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(FILES[1].read_bytes()[:-200])
    (tmp_path / "in.csv").write_text("prompt,image\na,\nb,cut.jpg\n")

    def batch(*flags):
        command = [INFER, "batch", "-m", MODEL, "-n", "1", "-i", tmp_path / "in.csv", *flags]
        return subprocess.run(command, capture_output=True, text=True)

    plain, damaged = map(json.loads, batch().stdout.splitlines())
    assert "text" in plain and "cut.jpg: the JPEG image is damaged" in damaged["error"]
    assert "add --image-field image" in batch("--prompt-template", "{{ prompt }}").stderr
    batch("-o", tmp_path / "out.jsonl")
    assert "other settings: vision_tower" in batch("-o", tmp_path / "out.jsonl", "--no-mmproj").stderr


@pytest.mark.parametrize("command", [["convert"], ["quantize", "Q8_0"]])
def test_the_mmproj_file_is_written_and_found(tmp_path, command):
    subprocess.run([INFER, command[0], MODEL, tmp_path / "m.gguf", *command[1:]], check=True, capture_output=True)
    assert gguf.GGUFReader(tmp_path / "mmproj-m.gguf").fields["clip.projector_type"].contents() == "pixtral"
    facts = json.loads(subprocess.check_output([INFER, "inspect", tmp_path / "m.gguf", "--json"]))
    assert facts["vision"]["file"] == str(tmp_path / "mmproj-m.gguf")
    ask = ["-m", tmp_path / "m.gguf", "--image", FILES[0], "-p", "a", "-n", 1]
    tokens = run(*ask)["prompt_tokens"]
    (tmp_path / "mmproj-m.gguf").rename(tmp_path / "eyes")
    assert run(*ask, "--mmproj", tmp_path / "eyes")["prompt_tokens"] == tokens
    blind = subprocess.run([INFER, *map(str, ask)], capture_output=True, text=True)
    assert blind.returncode != 0 and blind.stderr.count("\n") == 1 and "--mmproj" in blind.stderr
