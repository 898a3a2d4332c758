"""A batch's output as a table, read with Python's csv module."""

import csv
import json
import shutil
import subprocess

import pytest
from serving import FIXTURES, INFER, LLAMA

ROWS = [
    ["ID", "Prompt", "answer"],
    ["1", 'a, "b"\r\nc', "é"],
    ["2", "=1+2", "-3.5"],
    ["3", "", "@x"],
    ["4", "+d", "-e"],
]
SCHEMA = {"properties": {"id": {"const": -2}, "label": {"const": "=A1\n"}}, "required": ["id", "label"]}


def batch(folder, *flags, text=None):
    words = [INFER, "batch", "-m", LLAMA, "-t", 1, "--device", "cpu", "-s", 1, *flags]
    return subprocess.run(list(map(str, words)), cwd=folder, input=text, capture_output=True, text=True)


def read(path, delimiter=","):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=delimiter, strict=True))


@pytest.fixture
def folder(tmp_path):
    with open(tmp_path / "in.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(ROWS)
    return tmp_path


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("OUT.TSV", "\t")])
def test_it_has_the_inputs_columns_the_answer_and_the_schemas_keys(folder, name, delimiter):
    assert batch(folder, "-i", "in.csv", "-o", name, "-j", json.dumps(SCHEMA)).returncode == 1
    answer = ['{"id": -2, "label": "=A1\\n"}', "-2", "'=A1\n", "", "stop", ""]
    assert read(folder / name, delimiter) == [
        [*ROWS[0], "answer_2", "id_2", "label", "reasoning_content", "finish_reason", "error"],
        [*ROWS[1], *answer],
        ["2", "'=1+2", "-3.5", *answer],
        ["3", "", "'@x", "", "", "", "", "", "line 5: the prompt is empty"],
        ["4", "'+d", "'-e", *answer],
    ]


def test_a_named_schemas_keys_get_columns_and_a_late_field_a_warning(folder):
    named = json.dumps({"$ref": "#/$defs/A", "$defs": {"A": SCHEMA}})
    result = batch(folder, "-o", "out.csv", "-j", named, text='{"prompt": "a"}\n{"prompt": "b", "customer": "c"}\n')
    assert read(folder / "out.csv")[0][:4] == ["prompt", "answer", "id", "label"]
    assert "line 2: the table has no column for 'customer'" in result.stderr


def test_it_resumes_from_any_byte(folder):
    flags = ["-i", "in.csv", "-o", "out.csv", "--grammar", r'root ::= "a\n\"" [a-z]{3} "\n"']
    batch(folder, *flags)
    whole = (folder / "out.csv").read_bytes()
    for length in range(0, len(whole) + 1, 3):
        (folder / "out.csv").write_bytes(whole[:length])
        result = batch(folder, *flags)
        assert (folder / "out.csv").read_bytes() == whole and "1 of 4 records failed" in result.stderr


@pytest.mark.parametrize(("name", "old", "new"), [("out.csv", b"Prompt", b"Text"), ("in.csv", b"-3.5", b"-4.5")])
def test_it_does_not_resume_after_an_edit(folder, name, old, new):
    batch(folder, "-i", "in.csv", "-o", "out.csv", "-n", 2)
    (folder / name).write_bytes((folder / name).read_bytes().replace(old, new))
    before = (folder / "out.csv").read_bytes()
    result = batch(folder, "-i", "in.csv", "-o", "out.csv", "-n", 2)
    assert result.returncode == 1 and "--overwrite" in result.stderr and (folder / "out.csv").read_bytes() == before


def test_json_records_give_their_keys_and_what_they_ask_for(folder):
    records = [{"prompt": "a", "tags": ["x"]}, {"prompt": "b", "n": 2, "json_schema": SCHEMA}]
    text = "".join(json.dumps(record) + "\n" for record in records)
    (folder / "in.jsonl").write_text(text)
    assert batch(folder, "-i", "in.jsonl", "-o", "out.csv", "-n", 40).returncode == 0
    header, *rows = read(folder / "out.csv")
    first, second = (dict(zip(header, row, strict=True)) for row in rows)
    lines = [json.loads(line) for line in batch(folder, "-i", "in.jsonl", "-n", 40).stdout.split("\n")[:-1]]
    assert (first["tags"], first["answer"].lstrip("'")) == ('["x"]', lines[0]["text"])
    assert (second["id"], json.loads(second["choices"])) == ("-2", lines[1]["choices"])

    piped = batch(folder, "--output-format", "csv", "-n", 40, text=text)
    assert piped.returncode == 1 and "the table has no column for choices" in piped.stdout


def test_json_lines_that_the_first_release_began_under_that_name_go_on(tmp_path):
    old = shutil.copytree(FIXTURES / "batch-1", tmp_path / "old")
    (old / "out.jsonl").rename(old / "out.csv")
    (old / "out.jsonl.state").rename(old / "out.csv.state")
    before = (old / "out.csv").read_text()
    result = batch(old, "-m", FIXTURES / "models/qwen3.gguf", "-n", 12, "-s", 100, "-i", "in.txt", "-o", "out.csv")
    assert result.returncode == 0 and "was begun as JSON lines" in result.stderr
    after = (old / "out.csv").read_text()
    assert after.startswith(before) and len(after) > len(before) and all(map(json.loads, after.split("\n")[:-1]))


def test_a_workbooks_name_is_refused(folder):
    result = batch(folder, "-i", "in.csv", "-o", "out.xlsx")
    assert result.returncode == 2 and "name the output .csv" in result.stderr and not (folder / "out.xlsx").exists()


def test_a_request_without_a_body_costs_only_its_row(folder):
    records = '{"custom_id": "a", "url": "/v1/completions"}\n{"prompt": "b"}\n'
    assert batch(folder, "-o", "out.csv", "-n", 2, text=records).returncode == 1
    header, first, second = read(folder / "out.csv")
    assert "has no body" in first[header.index("error")] and not second[header.index("error")]
