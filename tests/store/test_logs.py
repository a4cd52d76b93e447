from roost.store.logs import last_shown_lines


def test_the_end_of_a_log_is_shown_with_words_for_its_marks(tmp_path):
    log = tmp_path / "1.log"
    log.write_bytes(b"old\n##[group]Train\n10%\r99%\n\n##[endgroup]\n##[error]exit code 1\n")
    assert last_shown_lines(log, 5) == ["▸ Train", "99%", "", "Error: exit code 1"]
