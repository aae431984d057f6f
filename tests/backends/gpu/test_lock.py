import threading

from ptxtool.backends.gpu.lock import card_lock


def enter_on_a_thread(uuid, folder):
    entered = threading.Event()

    def enter():
        with card_lock(uuid, folder):
            entered.set()

    threading.Thread(target=enter, daemon=True).start()
    return entered


def test_a_card_is_held_by_one_at_a_time(tmp_path):
    with card_lock("first", tmp_path):
        same, other = enter_on_a_thread("first", tmp_path), enter_on_a_thread("second", tmp_path)
        assert other.wait(10)
        assert not same.wait(0.05)
    assert same.wait(10)


def test_work_goes_ahead_where_no_lock_file_can_be_made(tmp_path):
    assert enter_on_a_thread("first", tmp_path / "missing").wait(10)
