"""Every answer that ends by itself satisfies its schema, by Python's jsonschema."""

import json
import subprocess

import jsonschema
import pytest
from schemas import all_schemas
from serving import INFER, LLAMA, run

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize(("model", "flags", "least"), [(REAL, [], 200), (LLAMA, ["--top-k", "0", "--temp", "2"], 150)])
def test_answers_are_valid(model, flags, least):
    if subprocess.run([INFER, "inspect", model], capture_output=True).returncode != 0:
        pytest.skip("the model is not at hand")
    schemas = all_schemas()
    records = "".join(json.dumps({"prompt": "Give a short example in JSON.", "json_schema": s}) + "\n" for s in schemas)
    command = [INFER, "batch", "-m", model, "-q", "-s", "1", "-n", "150", "--device", "cpu", *flags]
    output = subprocess.run(command, input=records.encode(), stdout=subprocess.PIPE, check=True).stdout
    ended = set()
    for schema, line in zip(schemas, map(json.loads, output.splitlines()), strict=True):
        if line["finish_reason"] == "stop":
            checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
            jsonschema.validate(json.loads(line["text"]), schema, format_checker=checker)
            ended.add(json.dumps(schema))
    print(f"{len(ended)} of {len({json.dumps(schema) for schema in schemas})} schemas had an answer that ended")
    assert len(ended) > least


def test_flags_and_their_files(tmp_path):
    for flag, source, text in [("--json-schema", '{"const": "é"}', '"é"'), ("--grammar", 'root ::= "é"\r\n', "é")]:
        (tmp_path / "file").write_bytes(source.encode("utf-16"))
        assert run("-m", LLAMA, "-p", "x", flag, source)["text"] == text
        assert run("-m", LLAMA, "-p", "x", flag + "-file", tmp_path / "file")["text"] == text
