from benchmarks import soak


def test_a_short_soak_is_flat_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    lines = []
    assert (
        soak.run(soak.Load(steps=38_400, pools=4, rounds=2), state=tmp_path, say=lines.append) == []
    )
    assert lines[-1].startswith("38400 steps, 4 pools")


def test_a_short_soak_in_process_is_flat():
    assert (
        soak.run_in_process(soak.Load(steps=400_000, pools=40, rounds=2), lambda line: None) == []
    )
