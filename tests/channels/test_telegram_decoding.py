import pytest
from telegram import Update

from replylane.channels.telegram.decoding import decode_update

BARE = {
    "message_id": 7,
    "date": 1_700_000_000,
    "chat": {"id": -5, "type": "supergroup", "title": "Moss", "is_forum": True},
    "from": {"id": 9, "is_bot": False, "first_name": "Ada", "language_code": "de", "newer_field": 1},
    "text": "hello",
}


@pytest.mark.parametrize("more", [{}, {"message_thread_id": 3}, {"newer_field": 2}])
def test_a_text_is_read_as_the_library_would_read_it(more):
    data = {"update_id": 1, "message": BARE | more}
    update, expected = decode_update(data), Update.de_json(data)
    assert update.to_dict() == expected.to_dict()
    assert update.effective_message.date == expected.effective_message.date
    assert update.effective_user.api_kwargs == {"newer_field": 1}
