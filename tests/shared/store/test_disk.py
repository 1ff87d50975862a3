"""Waiting for writes that Redis holds back. A real one does so only on a stalled disk."""

import asyncio

import pytest

from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.store.disk import StoreDisk


class ScriptedStore:
    """Answers INFO with each of `states` in turn: the base, written and buffered bytes."""

    def __init__(self, states, status="ok"):
        self.states = list(states)
        self._status = status

    async def call(self, *command):
        base, written, buffered = self.states.pop(0)
        return (
            f"# Persistence\r\naof_enabled:1\r\naof_last_write_status:{self._status}\r\n"
            f"aof_base_size:{base}\r\naof_current_size:{written}\r\n"
            f"aof_buffer_length:{buffered}\r\n"
        ).encode()


@pytest.mark.parametrize(
    "states",
    [
        [(0, 100, 0)],
        [(0, 100, 20), (0, 100, 50), (0, 150, 0)],
        [(0, 100, 20), (0, 110, 40), (0, 120, 70)],
        [(0, 100, 20), (300, 300, 20), (300, 320, 5)],
    ],
    ids=["written", "held back", "others keep writing", "rewritten meanwhile"],
)
def test_it_waits_for_exactly_what_was_buffered(states, tmp_path):
    (tmp_path / "appendonlydir").mkdir()
    store = ScriptedStore(states)
    asyncio.run(StoreDisk(store, tmp_path).flush())
    assert store.states == []


def test_a_full_disk_or_a_wrong_folder_is_an_error(tmp_path):
    with pytest.raises(Unavailable, match="its disk, which is full"):
        asyncio.run(StoreDisk(ScriptedStore([(0, 100, 20)], "err"), tmp_path).flush())
    with pytest.raises(Unavailable, match="No such file"):
        asyncio.run(StoreDisk(ScriptedStore([(0, 100, 0)]), tmp_path).flush())
