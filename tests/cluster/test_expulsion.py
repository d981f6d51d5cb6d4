import pytest

from replylane.host.store import Store
from replylane.host.store.postgres import Expelled, Postgres


async def test_a_write_that_fails_because_its_host_was_expelled_says_so(postgres):
    url = postgres.new_store()
    async with Store(Postgres(url)) as store, Store(Postgres(url)) as other:
        heard = []
        store.db.enroll("a")
        store.db.on_expelled = lambda: heard.append("expelled")
        await store.db.run()
        await other.db.write("DELETE FROM hosts")

        with pytest.raises(Expelled):
            await store.db.write("INSERT INTO leases (name, host) VALUES ('chat', 'a')")
        assert heard == ["expelled"]
