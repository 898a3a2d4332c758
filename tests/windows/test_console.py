"""The chat on a Windows console, which Wine shows on a pseudo-terminal."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import termios

import pytest
from conftest import REAL
from programs import wait_until


class Console:
    def __init__(self, machine):
        self.screen, side = pty.openpty()
        fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        machine.environment["NO_COLOR"] = "1"
        self.process = machine.start(
            *("chat", REAL, "--temp", "0", "-n", "12", "--device", "cpu"),
            **dict.fromkeys(["stdin", "stdout", "stderr"], side),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        self.side = side
        self.shown = b""

    def text(self):
        """Wine draws spaces as moves of the cursor, so they do not count. A further line's indent becomes ~."""
        return re.sub(rb"\x1b\[[\d;?]*[a-zA-Z]|\s", b"", self.shown.replace(b"\x1b[2C", b"~"))

    def wait_for(self, pattern):
        while not (found := re.search(pattern.encode(), self.text())):
            assert select.select([self.screen], [], [], 60)[0], self.text()
            self.shown += os.read(self.screen, 4096)
        self.shown = self.text()[found.end() :]

    def type(self, keys, then=">$"):
        os.write(self.screen, keys.encode())
        self.wait_for(then)


@pytest.fixture
def console(machine):
    started = Console(machine)
    started.wait_for("leaves.>")
    wait_until(lambda: not termios.tcgetattr(started.side)[3] & termios.ICANON)  # Wine takes over at the first read
    yield started
    started.process.kill()
    os.close(started.screen)
    os.close(started.side)


def test_a_chat_is_typed_stopped_and_saved(machine, console):
    console.type("Why is the sea salty?\r", "salty.*salty.*>$")
    console.type("Grüße 海\\\r", r"\\~")
    console.type("and morx\x7fe\r")
    console.type("pasted\rlines\r")
    console.type("/set ignore_eos true\r")
    console.type("/set max_tokens -1\r")
    console.type("Write a very long story about a king.\r", "king.{40}")
    console.type("\x03")
    console.type("/save chät.json\r")
    os.write(console.screen, b"\x04")
    assert console.process.wait(60) == 0
    messages = json.loads((machine.folder / "chät.json").read_text())["messages"]
    asked = [message["content"] for message in messages if message["role"] == "user"]
    assert asked[:3] == ["Why is the sea salty?", "Grüße 海\nand more", "pasted\nlines"]
    assert len(asked) == 4 and messages[-1]["content"]  # the answer that was stopped is kept
