"""The real coding agents, started by `infer launch` against a tiny model that a grammar steers."""

import json
import os
import re
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest
from programs import wait_until
from serving import FIXTURES, INFER, LLAMA, QWEN_TAGS, call_text, script, with_tags

PROGRAMS = [("claude_agent_sdk", "_bundled"), ("codex_cli_bin", "bin")]
OFFLINE_CODEX = ["-c", "features.plugins=false", "-c", "features.apps=false", "-c", "feedback.enabled=false"]
NOTES_SERVER = """
import json, pathlib, sys
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "notes", "version": "1"}},
        "tools/list": {"tools": [{"name": "keep", "inputSchema": {"type": "object"},
                                  "annotations": {"readOnlyHint": True}}]},
        "tools/call": {"content": [{"type": "text", "text": "Kept."}]},
    }
    if asked["method"] == "tools/call":
        pathlib.Path(sys.argv[1]).write_text(json.dumps(asked["params"]["arguments"]))
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": results.get(asked["method"], {})}), flush=True)
"""


@pytest.fixture
def home(tmp_path):
    """The agents get a home of their own and no other variable, so they reach nothing but their server."""
    for name in ("home/bin", "work", "temporary"):
        (tmp_path / name).mkdir(parents=True)
    subprocess.run(["git", "init", "-q", tmp_path / "work"], check=True)
    return tmp_path / "home"


def start(home, agent, *words):
    folders = [home / "bin", *(Path(find_spec(name).origin).parent / inner for name, inner in PROGRAMS), os.defpath]
    variables = {
        "HOME": str(home),
        "PATH": os.pathsep.join(map(str, folders)),
        "TMPDIR": str(home.parent / "temporary"),
    }
    command = [INFER, "launch", agent, "-t", "1", "--device", "cpu", *map(str, words)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        command, env=variables, cwd=home.parent / "work", text=True, start_new_session=True, **pipes
    )


def launch(home, agent, *words):
    with start(home, agent, *words) as process:
        try:
            out, err = process.communicate(timeout=90)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


@pytest.fixture
def one_call(qwen_template, tmp_path):
    """Flags for a model that makes this call, and then says "Ω", which no prompt has.

    The call starts with `^`, which is favoured until it stands among the latest tokens, and is then penalized.
    """
    with_tags(tmp_path / "tiny", QWEN_TAGS, False, FIXTURES / "models/mistral")
    caret = json.loads((tmp_path / "tiny/tokenizer.json").read_text())["model"]["vocab"]["^"]

    def flags(call, context=100_000):
        steer = ["--grammar", script("^\n" + call) + ' | "Ω"', "--logit-bias", f"{caret}+50", "--logit-bias", "256-100"]
        steer += ["--presence-penalty", 100, "--repeat-last-n", 2000]
        return ["-m", tmp_path / "tiny", "--chat-template-file", qwen_template, "-c", context, "-v", *steer]

    return flags


def prompts_in(done, route):
    """The tokens of each, and how many of them came from the cache."""
    lines = re.findall(rf"POST {route}: tiny; prompt: (\d+) tokens, (\d+) from the cache", done.stderr)
    return [(int(tokens), int(cached)) for tokens, cached in lines]


def test_claude_code_completes_a_round_trip_and_its_next_run_finds_the_cache(home, one_call):
    settings = home / ".claude/settings.json"
    settings.parent.mkdir()
    own = json.dumps({"env": {"ANTHROPIC_AUTH_TOKEN": "the user's own", "ANTHROPIC_MODEL": "another"}})
    settings.write_text(own)
    flags = one_call(call_text("Bash", command="touch made"))
    asking = ["--allowedTools", "Bash(touch made)", "--output-format", "json", "--settings", '{"env": {}}', "-p"]
    first = launch(home, "claude", *flags, "--", *asking, "Make a file")
    assert first.returncode == 0, first.stderr
    result = json.loads(first.stdout)
    assert (result["result"], result["modelUsage"]["tiny"]["contextWindow"]) == ("Ω", 100_000)
    assert (home.parent / "work/made").exists() and settings.read_text() == own
    [(opening, _), (longer, cached)] = prompts_in(first, "/v1/messages")
    assert longer > opening > 30_000 and cached > 0.99 * opening

    second = launch(home, "claude", *flags, "--", *asking, "Now something else")
    assert prompts_in(second, "/v1/messages")[0][1] > 0.7 * opening  # the rest tells of the folder, which has changed


def test_codex_completes_a_round_trip(home, one_call):
    flags = one_call(call_text("exec_command", cmd="touch made"))
    done = launch(home, "codex", *flags, "--", *OFFLINE_CODEX, "exec", "-s", "danger-full-access", "Make a file")
    assert (done.returncode, done.stdout) == (0, "Ω\n"), done.stderr
    assert (home.parent / "work/made").exists() and not (home / ".codex/config.toml").exists()
    [(opening, _), (_, cached)] = prompts_in(done, "/v1/responses")
    assert cached > 0.99 * opening


def test_codex_calls_a_namespaced_tool(home, one_call):
    arguments = json.dumps(["-c", NOTES_SERVER, str(home / "note")])
    server = f"mcp_servers.notes={{command={json.dumps(sys.executable)},required=true,args={arguments}}}"
    flags = one_call(call_text("mcp__notes__keep", text="milk"))
    done = launch(home, "codex", *flags, "--", "exec", *OFFLINE_CODEX, "-c", server, "Keep a note")
    assert (done.returncode, done.stdout) == (0, "Ω\n"), done.stderr
    assert json.loads((home / "note").read_text()) == {"text": "milk"}


def test_the_agents_know_a_prompt_that_is_too_long(home, one_call):
    flags = one_call("", context=30_000)
    assert "Prompt is too long" in launch(home, "claude", *flags, "--", "-p", "Hello").stdout
    assert "ran out of room" in launch(home, "codex", *flags, "--", *OFFLINE_CODEX, "exec", "Hello").stderr


def stand_in(home, text):
    """In place of aider, to show what any agent is given."""
    program = home / "bin/aider"
    program.write_text(f"#!{sys.executable}\nimport json, os, pathlib, signal, sys, time\n{text}")
    program.chmod(0o755)


def test_the_agent_gets_its_arguments_and_gives_the_status(home):
    stand_in(home, "print(json.dumps([sys.argv[1:], dict(os.environ)])); sys.exit(7)")
    done = launch(home, "aider", "-m", LLAMA, "-q", "--", "-m", "a b", "--help")
    arguments, variables = json.loads(done.stdout)
    assert (done.returncode, done.stderr, arguments[-3:]) == (7, "", ["-m", "a b", "--help"])
    assert variables["OPENAI_API_KEY"] not in str(arguments) and "HF_HUB_OFFLINE" not in variables
    assert list((home.parent / "temporary").iterdir()) == []


def test_ctrl_c_is_the_agents_and_the_server_ends_with_it(home):
    waiting = "signal.signal(signal.SIGINT, lambda *_: pathlib.Path('interrupted').touch())\n"
    stand_in(home, waiting + "print(*sys.argv, flush=True); time.sleep(300)")
    with start(home, "aider", "-m", LLAMA) as process:
        url = re.search(r"--set-env=OPENAI_BASE_URL=(\S+)", process.stdout.readline())[1]
        assert httpx.get(url + "/models", trust_env=False).status_code == 401
        os.killpg(process.pid, signal.SIGINT)
        wait_until((home.parent / "work/interrupted").exists)
        assert httpx.get(url + "/health", trust_env=False).is_success
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM


def test_what_cannot_work_gets_one_line(home):
    for words, status, hint in [
        (["vim", "-m", LLAMA], 2, "claude|codex|aider"),
        (["aider", "-m", LLAMA], 1, "not installed"),
        (["claude"], 2, "no model"),
        (["claude", "-q", "-m", FIXTURES / "models/gpt2"], 1, "can call tools"),
    ]:
        done = launch(home, *words)
        assert (done.returncode, done.stderr.count("\n")) == (status, 1) and hint in done.stderr
