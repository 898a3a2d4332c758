"""The commands on Windows give what they give on Linux, where other tests compare them with independent sources."""

import json
import shutil
import signal
import subprocess

import httpx
import pytest
from conftest import FIXTURES, REAL, ROOT, windows_path
from programs import wait_until

TINY = "tiny ü.gguf"
FAMILIES = sorted(path.parent for path in FIXTURES.glob("models/*/config.json"))
GREEDY = ("--temp", "0", "-n", "24")


@pytest.mark.parametrize("isa", [(), ("--isa", "avx2")])
def test_a_real_model_has_the_same_logits(machine, isa):
    asking = ("-p", 'Is "café" a word? 海 \\', *GREEDY, "--device", "cpu", *isa)
    answer = machine.run("-m", windows_path(REAL), *asking, "--save-logits", "wïn.npy")
    assert len(answer) > 20
    assert answer == machine.on_linux("-m", REAL, *asking, "--save-logits", "linux.npy")
    assert (machine.folder / "wïn.npy").read_bytes() == (machine.folder / "linux.npy").read_bytes()


@pytest.mark.parametrize("model", FAMILIES, ids=lambda path: path.name)
def test_each_family_has_the_same_logits(machine, model):
    asking = ("-m", model, "--raw", "-p", "Why is the sea salty? " * 4, "-n", "2", "--temp", "0", "--device", "cpu")
    machine.run(*asking, "--save-logits", "windows.npy")
    machine.on_linux(*asking, "--save-logits", "linux.npy")
    assert (machine.folder / "windows.npy").read_bytes() == (machine.folder / "linux.npy").read_bytes()


def test_a_seed_gives_the_same_answer(machine):
    asking = ("-m", REAL, "-p", "Tell a story.", "-n", "32", "--seed", "7", "--device", "cpu")
    assert machine.run(*asking) == machine.on_linux(*asking)


def test_the_cpu_passes_its_self_test(machine):
    machine.run("selftest", "--device", "cpu")


@pytest.mark.parametrize(
    "name", ["models/llama", "packed/torch-shards", "packed/mlx-4", "packed/genai-int4", "packed/coreml-palette4"]
)
def test_folders_open(machine, name):
    shutil.copytree(FIXTURES / name, machine.folder / "földer")
    asking = ("--raw", "-p", "Why?", *GREEDY, "--ignore-eos")
    expected = machine.on_linux("-m", "földer", *asking)
    for path in (".\\földer\\", windows_path(machine.folder / "földer"), "földer"):  # the last from the repack cache
        assert machine.run("-m", path, *asking) == expected


def test_quantizing_writes_the_same_bytes_to_a_file_and_to_stdout(machine):
    source = FIXTURES / "models/llama"
    machine.on_linux("quantize", source, "linux.gguf", "Q4_0")
    expected = (machine.folder / "linux.gguf").read_bytes()
    (machine.folder / "smäll.gguf").write_bytes(b"GGUF, but older")
    machine.run("quantize", windows_path(source), "smäll.gguf", "Q4_0")
    assert (machine.folder / "smäll.gguf").read_bytes() == expected
    assert machine.run("quantize", windows_path(source), "-", "Q4_0") == expected
    assert not list(machine.folder.glob("*.partial"))
    assert "is also an input" in machine.run("quantize", "smäll.gguf", ".\\smäll.gguf", "--allow-requantize", status=2)


def test_calibrating_leaves_only_a_model_that_runs(machine):
    shutil.copy(ROOT / "docs/architecture.md", machine.folder / "téxt.txt")
    machine.run("quantize", FIXTURES / "models/llama", "out.gguf", "Q4_0", "--calibrate", "téxt.txt", "--chunks", "4")
    assert [path.name for path in machine.folder.glob("out*")] == ["out.gguf"]
    assert machine.on_linux("-m", "out.gguf", "--raw", "-p", "Why?", *GREEDY, "--ignore-eos")


@pytest.mark.parametrize(
    ("text", "encoding", "flags"),
    [
        ("Grüße\r\n€", "utf-8-sig", ()),
        ("Grüße 🦙\r\n海", "utf-16", ()),
        ("Grüße 🦙", "utf-32", ()),
        ("Grüße\r\n€", "cp1252", ("--encoding", "windows-1252")),
        ("表示\nソ", "shift_jis", ("--encoding", "shift_jis")),
    ],
)
def test_texts_are_decoded(machine, text, encoding, flags):
    (machine.folder / "tëxt.txt").write_bytes(text.encode(encoding))
    expected = machine.on_linux("tokenize", "-m", TINY, "-p", text, "--json")
    assert machine.run("tokenize", "-m", TINY, "-f", "tëxt.txt", "--json", *flags) == expected
    assert machine.run("tokenize", "-m", TINY, "--json", *flags, input=text.encode(encoding)) == expected


def test_errors_name_their_file(machine):
    assert "Is a directory" in machine.run("-m", TINY, "-f", ".", status=1)
    assert machine.run("-m", "C:\\nö\\such", "-p", "x", status=1).startswith("error: cannot open")
    assert "nö.txt" in machine.run("-m", TINY, "-f", "nö.txt", status=1)
    (machine.folder / "bad.txt").write_bytes(b"fine\n\x81\n")
    assert "line 2" in machine.run("-m", TINY, "-f", "bad.txt", "--encoding", "shift_jis", status=1)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_batch_that_is_stopped_resumes(machine, stop, status):
    (machine.folder / "ïn.csv").write_text("prompt\r\n" + "".join(f"Count to {i}.\r\n" for i in range(48)))
    batch = ("batch", "-m", REAL, "-i", "ïn.csv", *GREEDY, "--seed", "1", "--parallel", "2", "--device", "cpu", "-o")
    output = machine.folder / "öut.jsonl"
    with machine.start(*batch, output.name) as first:
        wait_until(lambda: output.exists() and output.stat().st_size)
        first.send_signal(signal.SIGSTOP)
        assert "another run is writing" in machine.run(*batch, output.name, status=1)
        first.send_signal(stop)
        first.send_signal(signal.SIGCONT)
    assert first.returncode == status
    assert 0 < len(output.read_bytes().splitlines()) < 48
    machine.run(*batch, output.name)
    machine.on_linux(*batch, "linux.jsonl")
    assert output.read_bytes() == (machine.folder / "linux.jsonl").read_bytes()


def test_a_long_prompt_comes_back_from_the_disk(machine):
    asking = ("-m", REAL, "-p", "The sea is salty. " * 250, "-n", "4", "--temp", "0", "--device", "cpu", "--json")
    first, second = (json.loads(machine.run(*asking)) for _ in range(2))
    assert first["cached_tokens"] == 0 and second["cached_tokens"] > 1000
    assert first["text"] == second["text"]


def test_the_repacked_copy_of_a_deleted_model_is_removed(machine):
    for name in ("first", "second"):
        folder = shutil.copytree(FIXTURES / "packed/mlx-4", machine.folder / name)
        machine.run("-m", name, "-p", "a", "-n", "1")
        shutil.rmtree(folder)
    assert len(list(machine.folder.glob("cache/**/*.weights"))) == 1


def test_an_output_that_cannot_replace_a_running_model_is_kept(machine):
    expected = machine.on_linux("convert", TINY, "-", "--type", "f32")
    shutil.copy(machine.folder / TINY, machine.folder / "busy.gguf")
    with machine.start("serve", "busy.gguf", "--port", "0") as server:
        try:
            httpx.get(server.stdout.readline().decode().strip() + "/health", trust_env=False, timeout=60)
            complaint = machine.run("convert", TINY, "busy.gguf", "--type", "f32", status=1)
        finally:
            server.kill()
    assert (machine.folder / complaint.split("the new file is ")[1].strip()).read_bytes() == expected


def test_the_server_answers_and_keeps_its_port(machine):
    with machine.start("serve", windows_path(REAL), "--port", "0", "--device", "cpu") as server:
        try:
            url = server.stdout.readline().decode().strip()
            request = {"messages": [{"role": "user", "content": "Héllo"}], "temperature": 0, "max_tokens": 24}
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                answer = client.post("/v1/chat/completions", json=request).json()["choices"][0]["message"]["content"]
                assert client.post("/v1/chat/completions", json=request | {"stream": True}).text.endswith("[DONE]\n\n")
                assert "<title>" in client.get("/").text
            assert "cannot listen" in machine.run("serve", TINY, "--port", url.split(":")[-1], status=1)
        finally:
            server.send_signal(signal.SIGINT)
    assert answer.encode() + b"\n" == machine.on_linux("-m", REAL, "-p", "Héllo", *GREEDY, "--device", "cpu")


def test_an_agents_script_gets_its_arguments_as_text(machine):
    tokenize = '@"%~dp0infer.exe" tokenize -m "%~dp0tiny.gguf" --json %3 %4\r\n'  # after --settings FILE
    (machine.folder / "bin").mkdir()
    (machine.folder / "bin/claude.cmd").write_text(tokenize)
    shutil.copy(machine.program, machine.folder / "bin")
    shutil.copy(machine.folder / TINY, machine.folder / "bin/tiny.gguf")
    machine.environment["WINEPATH"] = "bin"
    text = "a & echo b > c | d \\"
    with_tools = ("--chat-template", "qwen2.5")
    printed = machine.run("launch", "claude", "-m", REAL, *with_tools, "--device", "cpu", "--", "-p", text)
    assert printed == machine.on_linux("tokenize", "-m", TINY, "--json", "-p", text)


def test_the_program_needs_only_the_systems_libraries(machine):
    headers = subprocess.check_output(["objdump", "-p", machine.program], text=True)
    needed = {line.split()[-1].lower() for line in headers.splitlines() if "DLL Name" in line}
    own = {name for name in needed if not name.startswith("api-ms-win-")}
    assert own == {f"{name}.dll" for name in ("advapi32", "bcrypt", "crypt32", "kernel32", "ws2_32")}
