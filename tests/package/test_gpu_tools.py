"""Getting a GPU's compilers, with stand-ins for `nvidia-smi`, `glslc` and `micromamba`."""

import shutil
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "tools/gpu-tools.sh"
MICROMAMBA = 'mkdir -p "$5/bin"; touch "$5/bin/nvcc" "$5/bin/glslc"'


def run(folder, **programs):
    for name, text in programs.items():
        program = folder / name.replace("_", "-")
        program.write_text(f"#!/bin/sh\n{text}\n")
        program.chmod(0o755)
    for name in ["bash", "mkdir", "touch", "ln"]:
        if not (folder / name).exists():
            (folder / name).symlink_to(shutil.which(name))
    environment = {"PATH": str(folder), "INFER_RENDER_NODES": f"{folder}/render*", "CUDA_HOME": str(folder)}
    done = subprocess.run([SCRIPT, folder / "my tools"], env=environment, capture_output=True, text=True, check=True)
    return done.stdout.splitlines(), done.stderr.splitlines()


def test_a_machine_without_a_card_needs_nothing(tmp_path):
    assert run(tmp_path) == ([], [])


def test_an_nvidia_card_gets_a_toolkit_that_its_driver_runs_or_one_line(tmp_path):
    options, notes = run(tmp_path, nvidia_smi="echo '| Driver Version: 550.54  CUDA Version: 12.4 |'")
    assert options == [] and len(notes) == 1 and "CUDA Toolkit 12.9" in notes[0]
    options, notes = run(tmp_path, micromamba=MICROMAMBA)
    assert options == [f"-DNVCC={tmp_path}/my tools/bin/nvcc"] and "cuda-nvcc-impl=12.9" in notes[0]
    assert run(tmp_path) == (options, [])
    assert run(tmp_path, nvcc="") == ([], [])


def test_another_card_gets_a_glslc_with_cooperative_matrices(tmp_path):
    assert run(tmp_path, renderD128="", glslc="") == ([], [])
    options, notes = run(tmp_path, glslc="exit 1")
    assert options == [] and len(notes) == 1 and "Vulkan SDK" in notes[0]
    assert run(tmp_path, micromamba=MICROMAMBA)[0][0] == f"-DGLSLC={tmp_path}/my tools/bin/glslc"
