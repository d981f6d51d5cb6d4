import pytest

from replylane.hooks import Conversation, InboundMessage, Sender
from replylane.host.store import StoreError
from replylane.host.store.inbox import InboxItem


async def test_a_block_that_raises_commits_nothing(bot):
    await bot.start()
    store = bot.host.store
    with pytest.raises(KeyError), store.db.atomic():
        written = store.state.set("test", "first half", 1)
        raise KeyError

    with pytest.raises(StoreError, match="withdrawn"):
        await written
    assert await store.state.items("test") == {}


async def test_an_inner_block_that_raises_leaves_the_outer_one_whole(bot):
    await bot.start()
    store = bot.host.store
    with store.db.atomic():
        store.state.set("test", "before", 1)
        with pytest.raises(KeyError), store.db.atomic():
            store.state.set("test", "inner", 2)
            raise KeyError
        store.state.set("test", "after", 3)

    assert await store.state.items("test") == {"after": 3, "before": 1}


async def test_a_held_message_keeps_its_reason(bot):
    await bot.start()
    inbox, chat = bot.host.store.inbox, Conversation("telegram", "default", "5")
    item = InboxItem(bot.host.store.ids.next(), chat.key, InboundMessage(chat, Sender("5"), "1", "1", "hi"))
    with bot.host.store.db.atomic():
        inbox.add(item)
        inbox.hold(item, "the moon was full")
    await bot.restart()

    assert [entry.reason for entry in await bot.operator.outbox(10)] == ["the moon was full"]
