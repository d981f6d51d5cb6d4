"""The contract passes a sound channel, and fails one for each ability that it declares and breaks."""

import pytest
from memory_channel import MemoryChannel, MemoryService
from msgspec.structs import replace

from replylane.channels import Formatting
from replylane.host.testing import Bot, ChannelContract

pytestmark = pytest.mark.sqlite_only


class TestSoundChannel(ChannelContract):
    faults = ()

    @pytest.fixture
    def platform(self):
        return MemoryService()

    async def repeat(self, platform, message_id):
        platform.log += [each for each in platform.log if each.message_id == message_id]


async def raises(self, *args, **options):
    raise NotImplementedError("broken")


async def does_nothing(self, *args, **options):
    return None


async def skips_the_backlog(self, inbox):
    return len(self.service.log)


async def replays_only_ten(self, inbox):
    return max(await MemoryChannel.start_from(self, inbox), len(self.service.log) - 10)


async def ignores_the_key(self, to, chunk, key):
    return await MemoryChannel.send(self, to, chunk, self.service.new_id())


async def ignores_the_limit(self, attachment, max_bytes):
    return self.service.files[attachment.ref]


async def finds_anything(self, *args):
    return "$1"


async def finds_someone_else(self, user_id):
    return self.conversation(6)


def drops(**fields):
    return lambda self, to, chunk, key: MemoryChannel.send(self, to, replace(chunk, **fields), key)


WITH_BUTTONS = Formatting(buttons_per_row=3)
BREAKS = [
    ("an_edit", {"edit": raises}),
    ("an_edit", {"edit": does_nothing}),
    ("a_delete", {"delete": raises}),
    ("a_delete", {"delete": does_nothing}),
    ("a_draft", {"can_draft": lambda self, to: True}),
    ("a_users_file", {"download": raises}),
    ("a_users_file", {"download": ignores_the_limit}),
    ("a_file_reaches", {"send": drops(media=None)}),
    ("a_button", {"formatting": WITH_BUTTONS, "send": drops(buttons=())}),
    ("a_second_send", {"send": ignores_the_key}),
    ("find_tells", {"find": does_nothing}),
    ("find_tells", {"find": finds_anything}),
    ("the_typing_sign_shows", {"typing": does_nothing}),
    ("the_typing_sign_is_taken", {"stop_typing": does_nothing}),
    ("a_reaction", {"react": does_nothing}),
    (
        "a_reaction",
        {"react": lambda self, to, id, emoji, remove=False: MemoryChannel.react(self, to, id, emoji)},
    ),
    ("a_users_direct_chat", {"direct_chat": finds_someone_else}),
    ("what_is_said_while", {"start_from": skips_the_backlog}),
    ("what_is_said_while", {"start_from": replays_only_ten}),
]


async def run(test, members, folder, patience):
    contract = ChannelContract()
    contract.patience = patience
    [name] = [name for name in dir(contract) if name.startswith(f"test_{test}")]
    async with Bot(folder, MemoryService(type("Changed", (MemoryChannel,), members))) as bot:
        await getattr(contract, name)(bot)


@pytest.mark.parametrize(("test", "members"), BREAKS)
async def test_a_broken_channel_fails(tmp_path, test, members):
    with pytest.raises((AssertionError, NotImplementedError, pytest.fail.Exception)):
        await run(test, members, tmp_path, 2 if "start_from" in members else 0.2)


async def test_real_buttons_pass(tmp_path):
    await run("a_button", {"formatting": WITH_BUTTONS}, tmp_path, 20)
