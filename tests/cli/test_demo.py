import sys

import pytest

from grapharc.checkpoint import open_saver
from grapharc.cli.main import main
from grapharc.examples import word_count
from grapharc.observe.trace import load_events


def test_it_counts_words_however_the_files_were_saved(tmp_path, cli):
    folder = tmp_path / "texts"
    (folder / "deeper").mkdir(parents=True)
    (folder / "plain.txt").write_bytes(b"Graph graph of\n")
    (folder / "deeper" / "windows.txt").write_bytes("\ufeffgraph\r\n\r\nstraße\r\n".encode())
    (folder / "wide.txt").write_bytes("graph".encode("utf-16"))
    (folder / ".hidden").write_bytes(b"graph")

    code, result = cli("demo", folder)
    assert (code, result["files"], result["total_words"]) == (0, 2, 5)
    assert result["top_words"] == [["graph", 3], ["strasse", 1]]
    assert result["skipped"] == [f"{folder / 'wide.txt'}: not UTF-8 text"]
    ended = [event.node for event in load_events(result["trace"], result["run_id"]) if event.phase == "end"]
    assert ended == ["find", "count", "count", "count", "combine"]
    with open_saver(result["checkpoints"]) as saver:
        stored = word_count.build(None, saver).get_state(result["run_id"])
    assert (result["engine"], stored.values["total_words"]) == ("direct", 5)


def test_it_reads_its_own_package_by_default(cli):
    code, result = cli("demo")
    assert code == 0
    assert result["files"] > 20


def test_an_empty_folder_and_a_missing_one(tmp_path, cli):
    assert cli("demo", tmp_path)[1]["total_words"] == 0
    assert cli("demo", "nowhere") == (
        2,
        {"ok": False, "command": "demo", "error": "no such folder: nowhere"},
    )


@pytest.mark.skipif(sys.platform == "win32", reason="no such file names there")
def test_a_file_name_cannot_steer_the_terminal(tmp_path, capsys):
    (tmp_path / "\x1b[2Jname").write_bytes(b"\xff")
    assert main(["demo", str(tmp_path)]) == 0
    assert r"\x1b[2Jname: not UTF-8 text" in capsys.readouterr().out


def test_it_ends_with_a_report_beside_the_trace_even_a_torn_one(tmp_path, capsys):
    trace = tmp_path / "trace.jsonl"
    trace.write_bytes(b'{"ts": "torn')
    assert main(["demo", str(tmp_path), "--trace", str(trace)]) == 0
    [page] = tmp_path.glob("run-*.html")
    assert capsys.readouterr().out.endswith(f"report    : {page}\n")
    assert "combine" in page.read_text("utf-8")
