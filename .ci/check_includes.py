"""Fails if a folder includes one that it may not. docs/architecture.md explains the table."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BELOW_ENGINE = ["src/formats", "src/text", "src/graph", "src/arch", "src/backend", "src/cache", "src/sample"]
ABOVE_ENGINE = ["src/jinja", "src/media", "src/hub", "src/chat", "src/api", "src/library", "include/infer"]
# Besides these, a folder may include itself, and those in src/ and tools/ may include src/base.
ALLOWED = {
    "kernels/blocks": [],
    "kernels/cpu": ["kernels/blocks"],
    "kernels/gpu": [],
    "include/infer": [],
    "src/base": [],
    "src/formats": ["kernels/blocks"],
    "src/jinja": [],
    "src/text": ["src/formats"],
    "src/media": [],
    "src/graph": ["kernels/blocks"],
    "src/arch": ["src/graph", "src/formats"],
    "src/backend": ["src/graph", "kernels/blocks", "kernels/cpu", "kernels/gpu"],
    "src/cache": [],
    "src/sample": [],
    "src/hub": [],
    "src/engine": [*BELOW_ENGINE, "kernels/blocks", "kernels/cpu", "include/infer"],
    "src/chat": ["src/engine", "src/jinja", "src/media", "src/text", "src/sample", "include/infer"],
    "src/api": ["src/media", "src/sample", "src/text", "include/infer"],
    "src/library": [*BELOW_ENGINE, *ABOVE_ENGINE, "src/engine", "kernels/blocks"],
    "src/quantize": [
        *BELOW_ENGINE,
        "src/engine",
        "src/library",
        "kernels/blocks",
        "kernels/cpu",
        "include/infer",
        "src/chat",
    ],
    "tools": [*BELOW_ENGINE, *ABOVE_ENGINE, "src/quantize"],
    "packaging": ["tools", "src/base", "src/hub"],
}


def room_of(path: Path) -> str | None:
    return next((room for room in ALLOWED if path.resolve().is_relative_to(ROOT / room)), None)


def faults_in(source: Path) -> list[str]:
    name = source.relative_to(ROOT)
    room = room_of(source)
    if room is None:
        return [f"{name}: its folder is not in the table"]
    allowed = [room, *ALLOWED[room], *(["src/base"] if room.startswith(("src", "tools")) else [])]
    faults = []
    for included in re.findall(r'^\s*#\s*include\s*["<](.+)[">]', source.read_text(), re.MULTILINE):
        places = [base / included for base in (source.parent, ROOT, ROOT / "src", ROOT / "include")]
        ours = next((place for place in places if place.is_file()), None)
        if ours is not None and room_of(ours) not in allowed:
            faults.append(f"{name}: {room} may not include {included}")
    return faults


def main() -> None:
    folders = ["src", "kernels", "include", "tools", "packaging"]
    suffixes = [".h", ".cpp", ".inl", ".cu"]
    sources = sorted(path for top in folders for path in (ROOT / top).rglob("*") if path.suffix in suffixes)
    faults = [fault for source in sources for fault in faults_in(source)]
    print("\n".join(faults) or f"the includes of {len(sources)} files go the right way")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
