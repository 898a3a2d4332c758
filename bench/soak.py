"""Many clients of mixed protocols and two models, with disconnects and bad bodies among them.

Usage: soak.py MODEL MODEL [SECONDS [FLAGS OF THE SERVER]]. It fails unless each answer is the one that its request got
alone, and each bad body gets 400. It prints the server's memory ten times.
"""

import contextlib
import http.client
import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from program import server_process

CLIENTS = 64
TOPICS = ["the sea", "a lighthouse", "prime numbers", "bread", "Oslo", "a compiler"]
# The key under which each route's answer has its text.
TEXT_KEYS = {
    "/v1/chat/completions": "content",
    "/v1/completions": "text",
    "/v1/messages": "text",
    "/v1/responses": "text",
    "/api/chat": "content",
    "/api/generate": "response",
}

Request = tuple[str, dict[str, Any]]


def requests() -> list[Request]:
    made: list[Request] = []
    for model in ("one", "two"):
        for number, topic in enumerate(TOPICS):
            text = "Be brief. " * 3 * number + f"Tell me about {topic}."
            given = {"prompt": text, "messages": [{"role": "user", "content": text}], "input": text}
            for route in TEXT_KEYS:
                key = (
                    "input"
                    if "responses" in route
                    else "messages"
                    if "chat" in route or "messages" in route
                    else "prompt"
                )
                body = {"model": model, key: given[key], "seed": len(made), "max_tokens": 8 + 4 * number}
                made.append((route, body))
    return made


def texts_in(value: Any, key: str) -> str:
    if isinstance(value, dict):
        own = value.get(key)
        return (own if isinstance(own, str) else "") + texts_in(list(value.values()), key)
    return "".join(texts_in(each, key) for each in value) if isinstance(value, list) else ""


def answer_in(route: str, reply: bytes, streams: bool) -> str:
    lines = [line.removeprefix(b"data: ") for line in reply.split(b"\n")]
    objects = [json.loads(line) for line in lines if line.startswith(b"{")]
    if streams and route == "/v1/responses":
        return texts_in(objects, "delta")
    return texts_in(objects, TEXT_KEYS[route])


def send(address: str, route: str, body: str, leaves_after: float | None = None) -> tuple[int, bytes]:
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", route, body)
        if leaves_after is not None:
            time.sleep(leaves_after)
            return 0, b""
        response = connection.getresponse()
        return response.status, response.read()


def run_client(address: str, seed: int, alone: list[tuple[Request, str]], end: float) -> Counter[str]:
    chance = random.Random(seed)
    tally: Counter[str] = Counter()
    while time.monotonic() < end:
        (route, body), right = chance.choice(alone)
        streams = chance.random() < 0.5
        text = json.dumps(body | {"stream": streams})
        if (kind := chance.random()) < 0.1:
            send(address, route, text, leaves_after=chance.random() ** 4)
            tally["disconnects"] += 1
        elif kind < 0.2:
            bad = [text[: chance.randrange(len(text))], "[]", json.dumps(body | {"temperature": "warm"})]
            status, _ = send(address, route, chance.choice(bad))
            tally["bad bodies" if status == 400 else f"FAULT: {status} for a bad body"] += 1
        else:
            status, reply = send(address, route, text)
            is_right = status == 200 and answer_in(route, reply, streams) == right
            tally["equal answers" if is_right else f"FAULT: {status} from {route}"] += 1
    return tally


def main() -> None:
    first, second, *rest = sys.argv[1:]
    seconds = float(rest[0]) if rest else 600
    flags = ["-m", second, "-a", "one", "-a", "two", "--disk-cache", "off", *rest[1:]]
    with server_process(first, *flags) as (address, process), ThreadPoolExecutor(CLIENTS) as pool:
        alone = []
        for route, body in requests():
            status, reply = send(address, route, json.dumps(body | {"stream": False}))
            if status != 200:
                sys.exit(reply.decode())
            alone.append(((route, body), answer_in(route, reply, False)))
        print(f"{len({text for _, text in alone})} different answers to {len(alone)} requests", flush=True)
        end = time.monotonic() + seconds
        clients = [pool.submit(run_client, address, seed, alone, end) for seed in range(CLIENTS)]
        for _ in range(10):
            time.sleep(seconds / 10)
            if (status_file := Path(f"/proc/{process.pid}/status")).exists():
                print(
                    f"{int(status_file.read_text().split('VmRSS:')[1].split()[0]) / 1000:.0f} MB", end=" ", flush=True
                )
        tally = sum((client.result() for client in clients), Counter[str]())
    print("\n" + "\n".join(f"{count} {kind}" for kind, count in sorted(tally.items())))
    sys.exit(any(kind.startswith("FAULT") for kind in tally) or process.returncode != 0)


if __name__ == "__main__":
    main()
