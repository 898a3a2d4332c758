"""Installs each file that packaging/release.sh made, outside the checkout, and has it answer a prompt.

It needs root, to set up Debian 11 in a folder. Of the package mirrors, it uses the ones that this system uses.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from programs import install_with_pipx, run

ROOT = Path(__file__).resolve().parents[2]
DIST = ROOT / "build/dist"
MODEL = ROOT / "build/published/SmolLM2-135M-Instruct.Q4_1.gguf"
LLAMA_CPP = json.loads((ROOT / "tests/fixtures/published_answers.json").read_text())[MODEL.name]
ASKING, ANSWER = ("-p", LLAMA_CPP["prompt"], "--temp", "0", "-n", "16"), LLAMA_CPP["text"]


def released(pattern):
    (path,) = DIST.glob(pattern)
    return path


@pytest.fixture(scope="module")
def old_debian(tmp_path_factory):
    """Debian 11, of August 2021, with nothing but its essential packages."""
    root = tmp_path_factory.mktemp("debian")
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)").stdout.split()
    run("debootstrap", "--variant=minbase", "bullseye", root, next(url for url in mirrors if url.endswith("/debian/")))
    shutil.copy(MODEL, root / "model.gguf")
    yield root
    shutil.rmtree(root)


def in_chroot(root, *command):
    return run("unshare", "--pid", "--fork", f"--root={root}", "--mount-proc", *command).stdout


def test_the_checksums_cover_every_file():
    checked = re.findall("(.*): OK", run("sha256sum", "--check", "SHA256SUMS", cwd=DIST).stdout)
    assert sorted(checked) == sorted(path.name for path in DIST.glob("infer*")) and len(checked) == 6


def test_the_archive_runs_on_an_old_distribution(old_debian):
    shutil.unpack_archive(released("*linux*.tar.gz"), old_debian / "opt")
    (program,) = old_debian.glob("opt/*/bin/infer")
    assert ANSWER in in_chroot(old_debian, f"/{program.relative_to(old_debian)}", "-m", "model.gguf", *ASKING)


def test_the_deb_installs_on_an_old_distribution(old_debian):
    shutil.copy(released("*.deb"), old_debian / "infer.deb")
    in_chroot(old_debian, "dpkg", "--install", "infer.deb")
    assert ANSWER in in_chroot(old_debian, "infer", "-m", "model.gguf", *ASKING)


def test_a_project_builds_with_the_archives_library(tmp_path):
    shutil.unpack_archive(released("*linux*.tar.gz"), tmp_path / "unpacked")
    (prefix,) = (tmp_path / "unpacked").iterdir()
    run("cmake", "-S", prefix / "share/doc/infer/examples/answer", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert ANSWER in run(tmp_path / "answer", MODEL, ASKING[1]).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pipx_gives_the_program(tmp_path, source):
    install_with_pipx(released("*manylinux*.whl") if source == "wheel" else f"infer @ git+{ROOT.as_uri()}", tmp_path)
    assert ANSWER in run(tmp_path / "BIN_DIR/infer", "-m", MODEL, *ASKING, cwd=tmp_path).stdout


def test_the_zip_runs_under_wine(tmp_path):
    shutil.unpack_archive(released("*.zip"), tmp_path / "unpacked")
    (program,) = tmp_path.glob("unpacked/*/infer.exe")
    assert (program.parent / "licences/curl").exists()
    environment = os.environ | {"WINEPREFIX": str(tmp_path / "wine"), "WINEDLLOVERRIDES": "mscoree,mshtml="}
    assert ANSWER in run("wine", program, "-m", MODEL, *ASKING, env=environment, stdin=subprocess.DEVNULL).stdout


def test_the_formula_names_the_source_archive():
    url, checksum = re.search(r'url "(.*)"\n  sha256 "(.*)"', released("infer.rb").read_text()).groups()
    assert f"{checksum}  {url.rpartition('/')[2]}\n" in (DIST / "SHA256SUMS").read_text()
