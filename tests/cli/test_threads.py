import sys
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from grapharc import interrupt
from grapharc.checkpoint import open_saver
from tests.support.graphs import chain
from tests.support.savers import chat_graph, sql, talk


@dataclass(frozen=True)
class Ticket:
    number: int


@pytest.fixture
def store():
    with open_saver("threads.db") as saver:
        talk(chat_graph(saver), 2, "old")
        sql("threads.db", "UPDATE grapharc_threads SET updated = updated - 3 * 86400000000")
        asking = chain(
            lambda state: {"box": [Ticket(7**6000), "\x1b[2J\ud800"]},
            lambda state: interrupt("Ship?"),
            version=2,
        )
        asking.compile(saver).invoke({}, thread_id="asks\n\x1b[2J")
    return "threads.db"


def names(document):
    return [(thread["thread_id"][:4], thread["status"]) for thread in document["threads"]]


def test_list_filters_by_status_and_age(cli, store):
    assert names(cli("threads", "list", store)[1]) == [("asks", "paused"), ("old", "done")]
    assert names(cli("threads", "list", store, "--status", "paused")[1]) == [("asks", "paused")]
    assert names(cli("threads", "list", store, "--older-than", "2D")[1]) == [("old", "done")]
    assert names(cli("threads", "list", store, "--older-than", "1w")[1]) == []


def test_show_needs_no_class_and_prints_text_as_text(cli, text, store, monkeypatch):
    monkeypatch.delitem(sys.modules, Ticket.__module__)
    code, shown = cli("threads", "show", store, "asks\n\x1b[2J")
    assert (code, shown["version"], shown["next"], shown["checkpoints"]) == (0, 2, ["b"], 3)
    assert shown["values"]["box"] == [
        {"__class__": f"{__name__}.Ticket", "number": hex(7**6000)},
        "\x1b[2J\ud800",
    ]
    assert [question["value"] for question in shown["interrupts"]] == ["Ship?"]
    for arguments in (["show", store, "asks\n\x1b[2J"], ["list", store]):
        code, out, _ = text("threads", *arguments)
        assert (code, "\x1b" in out, r"asks\n\x1b[2J" in out) == (0, False, True)
    assert cli("threads", "show", store, "nobody")[0] == 1


def test_prune_and_delete_take_names_or_filters(cli, store):
    assert cli("threads", "delete", store)[0] == 2
    assert cli("threads", "delete", store, "old", "nobody")[0] == 1
    assert cli("threads", "prune", store, "old", "--keep", 0)[0] == 2
    assert cli("threads", "prune", store, "old", "--keep", 2)[1]["pruned"] == ["old"]
    assert cli("threads", "show", store, "old")[1]["checkpoints"] == 2
    assert cli("threads", "delete", store, "--older-than", "1d")[1]["deleted"] == ["old"]
    assert names(cli("threads", "list", store)[1]) == [("asks", "paused")]


def test_a_running_thread_is_left_and_named(cli, store):
    sql(store, "UPDATE grapharc_threads SET expires = 1 << 60 WHERE status = 'paused'")
    code, answer = cli("threads", "delete", store, "--all", "--wait", 0)
    assert (code, answer["deleted"], len(answer["busy"])) == (1, ["old"], 1)


def test_import_shows_its_progress_and_may_encrypt(cli, text, monkeypatch):
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "k" * 16)
    with SqliteSaver.from_conn_string("stock.db") as stock:
        talk(chat_graph(stock), 2)
    code, out, err = text("threads", "import", "stock.db", "ours.db", "--encrypted")
    assert (code, out, "6/6" in err) == (0, "imported 1 thread\n", True)
    assert cli("threads", "import", "stock.db", "ours.db", "--encrypted")[1]["skipped"] == ["t"]
    assert "needs its cipher" in cli("threads", "list", "ours.db")[1]["error"]
    with open_saver("ours.db", cipher=EncryptedSerializer.from_pycryptodome_aes().cipher) as saver:
        assert len(talk(chat_graph(saver), 1)["messages"]) == 6


@pytest.mark.parametrize("arguments", [["list", "none.db"], ["import", "none.db", "ours.db"]])
def test_a_missing_file_is_not_made(cli, tmp_path, arguments):
    assert cli("threads", *arguments) == (
        2,
        {"ok": False, "command": "threads", "error": "no such file: none.db"},
    )
    assert list(tmp_path.iterdir()) == []


def test_names_may_follow_the_options(cli, store):
    assert cli("threads", "prune", store, "--keep", 2, "old")[1]["pruned"] == ["old"]
    assert cli("threads", "delete", store, "--json", "old")[1]["deleted"] == ["old"]


def test_a_repeated_status_means_any_of_them(cli, store):
    either = "--status", "paused", "--status", "done"
    assert len(names(cli("threads", "list", store, *either)[1])) == 2
    assert cli("threads", "delete", store, "--status", "done", "--status", "failed")[1]["deleted"] == ["old"]


@pytest.mark.parametrize("seconds", ["-1", "nan", "soon"])
def test_a_bad_wait_is_refused_by_its_name(text, capsys, seconds):
    with pytest.raises(SystemExit, match="2"):
        text("threads", "delete", "threads.db", "--all", "--wait", seconds)
    assert f"argument --wait: {seconds!r} is no number of seconds" in capsys.readouterr().err


@pytest.mark.parametrize("problem", ["text", "tables", "key"])
def test_an_import_that_cannot_start_makes_no_store(cli, tmp_path, monkeypatch, problem):
    monkeypatch.delenv("LANGGRAPH_AES_KEY", raising=False)
    (tmp_path / "source").write_text("no database" * (problem == "text"))
    if problem == "key":
        with SqliteSaver.from_conn_string("source") as stock:
            stock.setup()
    assert cli("threads", "import", "source", "ours.db", *["--source-encrypted"] * (problem == "key"))[0] == 2
    assert [file.name for file in tmp_path.iterdir()] == ["source"]


def test_show_keeps_keys_that_json_would_spell_alike(cli):
    box = {1: "a", "1": "b", "1 (int)": "c", None: "d", "null": "e", (2,): "f", "(2,)": "g", 3: "h"}
    with open_saver("keys.db") as saver:
        chain(lambda state: {"box": [box]}).compile(saver).invoke({}, thread_id="t")
    [shown] = cli("threads", "show", "keys.db", "t")[1]["values"]["box"]
    assert list(shown.values()) == list(box.values())
    assert (shown["1"], shown["(2,) (tuple)"], shown["3"]) == ("b", "f", "h")


def test_show_gives_a_message_one_line(text):
    call = {"name": "refund", "args": {"order": 7}, "id": "c"}
    said = [HumanMessage("x" * 80), AIMessage("", tool_calls=[call])]
    with open_saver("chat.db") as saver:
        chain(lambda state: {"box": said}).compile(saver).invoke({}, thread_id="t")
    out = text("threads", "show", "chat.db", "t")[1]
    assert f"[('human', '{'x' * 80}'),\n" in out
    assert "('ai', '', ('refund', {'order': 7}))]" in out
