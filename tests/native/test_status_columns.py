"""The C core, the engine interface and the shard's table agree on the status columns."""

from envserver.engines import base
from envserver.native import _core
from envserver_client import table

TABLE_ROWS = {
    "reward": table.RAW_REWARD,
    "lives": table.LIVES,
    "game_over": table.GAME_OVER,
    "frame_number": table.FRAME_NUMBER,
    "episode_frame": table.EPISODE_FRAME_NUMBER,
    "score": table.GAME_SCORE,
}


def test_the_engine_interface_has_the_columns_of_the_core():
    columns = _core.STATUS_COLUMNS
    assert {name: getattr(base, name.upper()) for name in columns} == columns
    assert sorted(columns.values()) == list(range(base.STATUS_COLUMNS))


def test_the_table_holds_the_first_columns_in_the_same_order():
    offsets = {name: row - table.RAW_REWARD for name, row in TABLE_ROWS.items()}
    assert offsets == {name: _core.STATUS_COLUMNS[name] for name in TABLE_ROWS}
    assert sorted(offsets.values()) == list(range(len(offsets)))
