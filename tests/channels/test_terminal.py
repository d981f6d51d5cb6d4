"""The terminal channel in a real process, on pipes and on a pseudo-terminal."""

import os
import pty
import select
import signal
import subprocess
import sys
import termios
import time

import pytest

from replylane.host.testing.server import PATIENCE

BOT = r"""
import asyncio, signal, sys
from replylane.channels.terminal import TerminalChannel
from replylane.hooks.messages import Button, Presentation, ReplyPayload
from replylane.hooks.settings import Settings

channel = TerminalChannel("main", Settings())
CHOICES = ((Button("Yes", "y"), Button("No", "n")), (Button("Docs", url="https://example.org"),))


class Inbox:
    failed = False

    def report(self, **health): ...

    async def accept(self, message):
        to, text = message.conversation, message.text
        assert (to.chat_id, message.sender.id, message.chat_type) == ("local", "local", "direct")
        payload = ReplyPayload(f"pressed {message.button}" if message.button else f"heard **{text}**")
        if text == "full" and not self.failed:
            self.failed = True
            raise OSError("no space left on device")
        if text == "ask":
            payload = ReplyPayload("Sure?", presentation=Presentation((*CHOICES, (Button("\x1b[5m", "x"),))))
        if text == "attack":
            payload = ReplyPayload("a\x1b]0;title\x07b\x9b2Jc &#27;[5m [d](http://e/&#27;[5m) end")
        if text == "stream":
            assert channel.can_draft(to)
            draft = ReplyPayload("line\n\n" * 200 + "wide " * 50 + "so_far\x1b[5m")
            return await channel.draft(to, 1, channel.render(draft)[0])
        for chunk in channel.render(payload):
            await channel.send(to, chunk, message.event_id[:25])


async def main():
    inbox = Inbox()
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, asyncio.current_task().cancel)
    await channel.open(inbox)
    try:
        try:
            await channel.receive(inbox, 0)
        except OSError:
            await channel.receive(inbox, 0)
        print("ended", "prompt_toolkit" in sys.modules)
    except asyncio.CancelledError:
        print("stopped")


asyncio.run(main())
"""
COMMAND = [sys.executable, "-c", BOT]


def piped(data):
    done = subprocess.run(COMMAND, input=data, capture_output=True, timeout=PATIENCE, check=True)
    return done.stdout.decode().splitlines(), done.stderr.decode()


def test_a_pipe_carries_one_message_a_line():
    lines, errors = piped("\ufeffone\r\n\r\ntwo é\n".encode() + b"x" * 2_500_000 + b"\nfull\nlast")
    assert lines == ["heard one", "heard two é", "heard full", "heard last", "ended False"]
    assert errors == "Skipped a line of more than 1,000,000 characters.\n"


def test_buttons_are_numbers_until_used_or_passed_over():
    lines, _ = piped(b"ask\n/status\n2\n2\nask\nother\n1\n")
    assert lines[:4] == ["Sure?", "  [1] Yes", "  [2] No", "  Docs: https://example.org"]
    assert lines[5:8] == ["heard /status", "pressed n", "heard 2"]
    assert lines[-3:-1] == ["heard other", "heard 1"]


def test_a_reply_cannot_control_the_terminal():
    lines, _ = piped(b"attack\nask\n")
    assert lines[0].endswith("end")
    assert all(line.isprintable() for line in lines)


def test_a_blocked_read_does_not_hold_up_exit():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(COMMAND, **pipes) as bot:
        bot.stdin.write(b"hello\n")
        bot.stdin.flush()
        assert bot.stdout.readline() == b"heard hello\n"
        bot.send_signal(signal.SIGINT)
        assert (bot.wait(PATIENCE), bot.stdout.read(), bot.stderr.read()) == (0, b"stopped\n", b"")


@pytest.mark.parametrize(("key", "last_words"), [(b"\x04", b"ended True"), (b"\x03", b"stopped")])
def test_a_tty_streams_styles_and_is_left_as_it_was(key, last_words):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (24, 80))
    before, seen = termios.tcgetattr(theirs), bytearray()

    def type_and_wait(keys, *expected):
        start, deadline = len(seen), time.monotonic() + PATIENCE
        os.write(ours, keys)
        for text in expected:
            while (found := seen.find(text, start)) < 0:
                assert select.select([ours], [], [], max(0, deadline - time.monotonic()))[0], bytes(seen)
                seen.extend(os.read(ours, 65536))
            start = found + len(text)

    environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    bot = subprocess.Popen(COMMAND, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    try:
        type_and_wait(b"", b">")
        type_and_wait(b"hi\r", b"heard ", b"1mhi", b">")
        type_and_wait(b"stream\r", b"so_far", b">")
        type_and_wait(b"attack\r", b"(http://e/", b"end", b">")
        type_and_wait(key, last_words)
        assert bot.wait(PATIENCE) == 0
        assert termios.tcgetattr(theirs) == before
    finally:
        bot.kill()
        os.close(ours)
        os.close(theirs)
    assert not any(sequence in seen for sequence in (b"\x1b]0", b"\x1b[5m", "\x9b".encode()))
