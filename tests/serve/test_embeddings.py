"""Embeddings and reranking, through the routes' own clients and the commands, against sentence-transformers."""

import json
import shutil
import signal
import subprocess

import gguf
import numpy as np
import ollama
import openai
import pytest
from programs import wait_until
from serving import FIXTURES, INFER, serving

ENCODERS = FIXTURES / "encoders"
CASES = json.loads((ENCODERS / "expected.json").read_text())
*TEXTS, LONG = CASES["texts"]
EXPECTED = {tensor.name: tensor.data for tensor in gguf.GGUFReader(ENCODERS / "expected.gguf").tensors}
EXACT = ["--cache-type", "f32"]


def is_close(found, expected):
    return np.shape(found) == np.shape(expected) and np.allclose(found, expected, rtol=0, atol=2e-5)


def infer(command, model, *flags, **options):
    words = [INFER, command, "-m", ENCODERS / model, "--device", "cpu", *EXACT, *flags]
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(scope="module")
def bert():
    with serving(ENCODERS / "bert", *EXACT) as server:
        yield server


@pytest.fixture
def records(tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    return path


@pytest.mark.parametrize("form", ["float", openai.omit])  # the client's default is base64
def test_openai(bert, form):
    answer = bert.api.embeddings.create(model="any", input=TEXTS, encoding_format=form)
    assert is_close([each.embedding for each in answer.data], EXPECTED["bert"][:-1])
    assert answer.usage.prompt_tokens == sum(map(len, CASES["ids"]["bert"][:-1]))


def test_openai_takes_token_ids_and_dimensions(bert):
    short = bert.api.embeddings.create(model="any", input=CASES["ids"]["bert"][0], dimensions=8).data[0].embedding
    assert is_close(short, EXPECTED["bert"][0, :8] / np.linalg.norm(EXPECTED["bert"][0, :8]))


def test_the_ids_of_another_tokenizer_are_refused(bert):
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length"):
        bert.api.embeddings.create(model="any", input=[[10, 11, 12]])


def test_a_long_text_is_refused_unless_the_protocol_truncates(bert):
    with pytest.raises(openai.BadRequestError, match=r"input\[1\]: the text has 722 tokens, but the model takes 300"):
        bert.api.embeddings.create(model="any", input=["a", LONG])
    client = ollama.Client(bert.url, trust_env=False)
    assert is_close(client.embed("bert", CASES["texts"]).embeddings, EXPECTED["bert"])
    assert is_close(client.embeddings("bert", LONG).embedding, EXPECTED["bert"][-1])
    with pytest.raises(ollama.ResponseError, match="722 tokens"):
        client.embed("bert", LONG, truncate=False)


@pytest.mark.parametrize(
    "body", [{}, {"input": []}, {"input": [{}]}, {"input": [2, 9999, 3]}, {"input": "a", "dimensions": 33}]
)
def test_bad_requests(bert, body):
    assert bert.http.post("/v1/embeddings", json=body).status_code == 400


def test_a_model_of_the_wrong_kind_is_named(bert, qwen):
    with pytest.raises(openai.BadRequestError, match="embedding"):
        bert.chat()
    with pytest.raises(openai.BadRequestError, match="embedding"):
        qwen.api.embeddings.create(model="any", input="a")


def test_rerank_route():
    expected = EXPECTED["bert-reranker"][:-1]
    with serving(ENCODERS / "bert-reranker", *EXACT) as server:
        body = {"query": CASES["query"], "documents": TEXTS, "top_n": 3, "return_documents": True}
        results = server.http.post("/v1/rerank", json=body).json()["results"]
    assert [each["index"] for each in results] == list(np.argsort(-expected)[:3])
    assert is_close([each["relevance_score"] for each in results], np.sort(expected)[::-1][:3])
    assert results[0]["document"]["text"] == TEXTS[expected.argmax()]


def test_rerank_command(records):
    lines = lines_of(infer("rerank", "qwen3-reranker", "-p", CASES["query"], "-i", records).stdout)
    assert [line["text"] for line in lines] == [TEXTS[i] for i in np.argsort(-EXPECTED["qwen3-reranker"][:-1])]


def test_embed_writes_lines_or_numpy(records, tmp_path):
    lines = lines_of(infer("embed", "gemma", "-i", records).stdout)
    assert is_close([line["embedding"] for line in lines], EXPECTED["gemma"][:-1])
    assert infer("embed", "gemma", "-i", records, "-o", tmp_path / "odd.npy", "--shard", "1/2").returncode == 0
    assert is_close(np.load(tmp_path / "odd.npy"), EXPECTED["gemma"][1:-1:2])


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("a.txt", "{0}\n", []),
        ("a.csv", '\ufeffid,text\r\n7,"{0}"\r\n', []),
        ("a.tsv", "body\tyear\n{0}\t1999\n", ["--prompt-template", "{{ body }}"]),
        ("a.jsonl", '{{"custom_id": "a", "url": "/v1/embeddings", "body": {{"input": "{0}"}}}}\n', []),
    ],
)
def test_embed_takes_what_batch_takes(tmp_path, name, content, flags):
    (tmp_path / name).write_text(content.format(TEXTS[0]))
    (line,) = lines_of(infer("embed", "bert", "-i", tmp_path / name, *flags).stdout)
    found = line["response"]["body"]["data"][0] if "response" in line else line
    assert is_close(found["embedding"], EXPECTED["bert"][0])


def test_a_long_text_fails_alone(tmp_path):
    done = infer("embed", "bert", "-o", tmp_path / "out.npy", input=f"{LONG}\n{TEXTS[0]}\n")
    assert done.returncode == 1
    assert "722 tokens, but the model takes 300" in done.stderr
    failed, good = np.load(tmp_path / "out.npy")
    assert np.isnan(failed).all() and is_close(good, EXPECTED["bert"][0])
    assert is_close(
        lines_of(infer("embed", "bert", "-p", LONG, "--truncate").stdout)[0]["embedding"], EXPECTED["bert"][-1]
    )


@pytest.mark.parametrize("name", ["out.npy", "out.jsonl"])
def test_a_killed_run_resumes_to_the_same_bytes(records, tmp_path, name):
    whole, output = tmp_path / f"whole-{name}", tmp_path / name
    assert infer("embed", "bert", "-o", whole, input=records.read_text()).returncode == 0
    command = [INFER, "embed", "-m", ENCODERS / "bert", "--device", "cpu", *EXACT, "-o", output]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as first:
        first.stdin.write("".join(records.read_text().splitlines(keepends=True)[:3]))
        first.stdin.flush()
        wait_until(lambda: output.exists() and output.stat().st_size > 400)
        first.send_signal(signal.SIGKILL)
    with output.open("ab") as file:
        file.write(b'{"id')  # a write that was cut short
    assert "from before" in infer("embed", "bert", "-o", output, input=records.read_text()).stderr
    assert output.read_bytes() == whole.read_bytes()
    assert infer("embed", "gemma", "-o", output, input=records.read_text()).returncode != 0
    assert output.read_bytes() == whole.read_bytes()


def test_encoders_quantize(records, tmp_path):
    folder = shutil.copytree(ENCODERS / "modern_bert", tmp_path / "model")
    subprocess.run([INFER, "quantize", folder, tmp_path / "q.gguf", "Q8_0"], check=True, capture_output=True)
    found = np.array(
        [line["embedding"] for line in lines_of(infer("embed", tmp_path / "q.gguf", "-i", records).stdout)]
    )
    expected = EXPECTED["modern_bert"][:-1]
    assert ((found * expected).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1) > 0.99).all()
    facts = json.loads(subprocess.check_output([INFER, "inspect", tmp_path / "q.gguf", "--json"]))
    assert (facts["use"], facts["dimensions"], facts["max_text_tokens"]) == ("embeddings", 32, 300)
