"""What is installed and packed, used from outside the checkout."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import install_with_pipx, run

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("INFER", ROOT / "build/release/infer")).parent
MODEL = ROOT / "tests/fixtures/models/qwen2.gguf"
on_debian = pytest.mark.skipif(not Path("/etc/debian_version").exists(), reason="this is not Debian or Ubuntu")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.mark.skipif(sys.platform != "linux", reason="the program is no ELF file")
def test_the_program_needs_only_the_runtimes(prefix):
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", prefix / "bin/infer").stdout))
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-")} <= {"libc", "libm", "libstdc++", "libgcc_s"}


def build_example(name, prefix, folder):
    example = prefix / "share/doc/infer/examples" / name
    run("cmake", "-G", "Ninja", "-S", example, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)


def test_the_example_builds_against_the_library(prefix, tmp_path):
    build_example("answer", prefix, tmp_path)
    commands = run("ninja", "-C", tmp_path, "-t", "commands").stdout
    assert str(ROOT) not in commands and "/usr/lib" not in commands
    expected = json.loads(run(prefix / "bin/infer", "-m", MODEL, "-p", "Why?", "--temp", "0", "--json").stdout)["text"]
    assert expected
    assert subprocess.check_output([tmp_path / "answer", MODEL, "Why?"]).decode() == expected + "\n"


def test_the_example_with_tools_answers_as_a_batch_does(prefix, tmp_path):
    build_example("tools", prefix, tmp_path)
    model = shutil.copytree(MODEL.with_suffix(""), tmp_path / "model")
    (model / "chat_template.jinja").write_text("{{ tools[0].function.name }}<tool_call>{{ messages[-1].content }}")
    request = {"prompt": "Why?", "tools": [{"type": "function", "function": {"name": "get_tide"}}]}
    batch = run(prefix / "bin/infer", "batch", "-m", model, "--temp", "0", input=json.dumps(request))
    expected = json.loads(batch.stdout)["text"]
    assert expected
    assert subprocess.check_output([tmp_path / "tools", model, "Why?"]).decode() == expected + "\n"


@on_debian
def test_each_carried_library_has_its_notice(prefix):
    names = {"libz": "zlib", "libcrypto": "openssl", "libpcre2-8": "pcre2", "libtinfo": "ncurses"}
    names |= {"libjpeg": "jpeg-turbo", "libwebpdemux": "webp"}
    carried = re.findall(r"INFER_CARRIED_.*/(.*)\.a", (BUILD / "CMakeCache.txt").read_text())
    assert "libedit" in carried
    noticed = {path.parent.name for path in prefix.glob("share/doc/infer/licences/*/copyright")}
    for library in carried:
        assert {library, library[3:], names.get(library)} & noticed


def test_the_man_page_has_every_flag(prefix):
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/infer.1")
    assert page.stderr == ""
    commands = re.findall(r"^  (\w+)  ", run(prefix / "bin/infer", "--help").stdout, re.MULTILINE)
    assert "quantize" in commands
    for command in commands:
        section = re.split(r"\n   infer |\nEXIT", page.stdout.split(f"\n   infer {command}\n")[1])[0]
        for flag in re.findall(r"--[a-z][-a-z]+", run(prefix / "bin/infer", command, "--help").stdout):
            assert flag in section


def complete_in_bash(prefix, line, folder):
    script = 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _infer infer "${@: -1}" "${@: -2:1}"; '
    file = prefix / "share/bash-completion/completions/infer"
    return run("bash", "-c", script + 'echo "${COMPREPLY[@]}"', file, *line.split(), cwd=folder).stdout.split()


def complete_in_fish(prefix, line, folder):
    file = prefix / "share/fish/vendor_completions.d/infer.fish"
    done = run("fish", "-N", "-c", "source $argv[1]; complete -C $argv[2]", file, line, cwd=folder)
    assert done.stderr == ""
    return [offer.split("\t")[0] for offer in done.stdout.splitlines()]


def complete_in_zsh(prefix, line, folder):
    """zsh completes only on a terminal. There, `infer` shows the last word that it was given."""
    start = f"fpath+=('{prefix}/share/zsh/site-functions'); autoload compinit; compinit -uD"
    (folder / ".zshrc").write_text(start + '; infer() { echo "got<$@[-1]>" }\n')
    screen, side = pty.openpty()
    environment = os.environ | {"ZDOTDIR": str(folder), "TERM": "xterm"}
    with subprocess.Popen(
        ["zsh", "-di"], stdin=side, stdout=side, stderr=side, cwd=folder, env=environment, start_new_session=True
    ) as zsh:
        os.write(screen, f"{line}\t\n".encode())
        shown = b""
        while not re.search(rb"got<.*>", shown) and select.select([screen], [], [], 60)[0]:
            shown += os.read(screen, 4096)
        zsh.kill()
    os.close(screen)
    os.close(side)
    assert b"_arguments" not in shown
    return re.findall("got<(.*)>", shown.decode())


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("infer qua", "quantize"),
        ("infer --vers", "--version"),
        ("infer --min", "--min-p"),
        ("infer help perp", "perplexity"),
        ("infer -m x --top-k 1 --min", "--min-p"),
        ("infer chat --cache-type q8", "q8_0"),
        ("infer serve -m smollm2-36", "smollm2-360m"),
        ("infer batch -m zzz", "zzz.gguf"),
        ("infer inspect zzz", "zzz.gguf"),
        ("infer show zzz", "zzz.gguf"),
        ("infer run smollm2-36", "smollm2-360m"),
        ("infer run x --no-mma", "--no-mmap"),
        ("infer quantize a b --calib", "--calibrate"),
        ("infer quantize a b IQ4_X", "IQ4_XS"),
        ("infer quantize a b --output-tensor-type Q8", "Q8_0"),
    ],
)
def test_completions(prefix, tmp_path, complete, line, word):
    (tmp_path / "zzz.gguf").touch()
    assert complete(prefix, line, tmp_path) == [word]


@pytest.mark.skipif(sys.platform != "linux", reason="the wheel is for Linux")
def test_pipx_installs_the_wheel(tmp_path):
    run(ROOT / "packaging/wheel.sh", BUILD, tmp_path)
    (wheel,) = tmp_path.glob("infer-*-py3-none-manylinux*.whl")
    install_with_pipx(wheel, tmp_path)
    assert "qwen2" in run(tmp_path / "BIN_DIR/infer", "inspect", MODEL, cwd=tmp_path).stdout
    assert (tmp_path / "MAN_DIR/man1/infer.1").exists()


@on_debian
def test_the_packages_hold_a_program_that_runs(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    (archive,), (package,) = tmp_path.glob("*.tar.gz"), tmp_path.glob("*.deb")
    shutil.unpack_archive(archive, tmp_path / "tar")
    run("dpkg-deb", "-x", package, tmp_path / "deb")
    for prefix in (next((tmp_path / "tar").iterdir()), tmp_path / "deb/usr"):
        assert "qwen2" in run(prefix / "bin/infer", "inspect", MODEL).stdout
    assert (tmp_path / "deb/usr/share/zsh/vendor-completions/_infer").exists()
    depends = run("dpkg-deb", "-f", package, "Depends").stdout
    assert set(re.findall(r"lib\S+", depends)) == {"libc6", "libgcc-s1", "libstdc++6"}
