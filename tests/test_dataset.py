import bz2
import io
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from rustglm.dataset import download_helper, fetch_tick_dataset
from rustglm.dataset.download_helper import (
    clear_data_home,
    clear_dataset,
    get_data_home,
    load_dataset,
)
from support import data_file

NAME = "binary/toy/toy.trn.bz2"
CONTENT = bz2.compress(b"1 1:2 3:4\n-1 2:0.5\n")


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Serves `files` on the loopback interface, in place of the real host."""
    state = SimpleNamespace(files={NAME: CONTENT}, asked=[], missing_bytes=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path[1:])
            body = state.files.get(self.path[1:])
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", len(body or b"") + state.missing_bytes)
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        monkeypatch.setattr(download_helper, "BASE_URL", f"http://127.0.0.1:{http.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield state
        http.shutdown()


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def test_a_data_set_is_downloaded_once(server, tmp_path, capsys):
    X, y = fetch_tick_dataset(NAME, tmp_path / "new", verbose=False)
    assert capsys.readouterr() == ("", "")
    assert (X.format, X.dtype, y.tolist()) == ("csr", np.float64, [1, -1])
    assert X.toarray().tolist() == [[2, 0, 4], [0, 0.5, 0]]
    assert fetch_tick_dataset(NAME, tmp_path / "new", n_features=5)[0].shape == (2, 5)
    with pytest.raises(ValueError, match="n_features"):
        fetch_tick_dataset(NAME, tmp_path / "new", n_features=2)
    assert server.asked == [NAME]


@pytest.mark.parametrize("damage", [b"", b"text", CONTENT[:-9]], ids=["empty", "text", "cut"])
def test_an_unreadable_copy_is_replaced(damage, tmp_path):
    fetch_tick_dataset(NAME, tmp_path)
    (tmp_path / NAME).write_bytes(damage)
    with pytest.raises(ValueError, match="not a readable"):
        load_dataset(NAME, tmp_path)
    assert fetch_tick_dataset(NAME, tmp_path)[0].shape == (2, 3)
    assert (tmp_path / NAME).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("body", "missing_bytes", "error"),
    [(None, 0, OSError), (CONTENT, 10, OSError), (b"<html>", 0, ValueError)],
    ids=["absent", "cut", "wrong"],
)
def test_a_failed_download_changes_no_file(body, missing_bytes, error, server, tmp_path):
    server.files[NAME], server.missing_bytes = body, missing_bytes
    with pytest.raises(error):
        fetch_tick_dataset(NAME, tmp_path, verbose=False)
    assert (files_in(tmp_path), server.asked) == (set(), [NAME])
    (tmp_path / NAME).write_bytes(b"mine")
    with pytest.raises(error):
        fetch_tick_dataset(NAME, tmp_path, verbose=False)
    assert (tmp_path / NAME).read_bytes() == b"mine"


def test_arrays_are_loaded_but_never_unpickled(server, tmp_path):
    server.files |= {"1.npz": npz(a=[1]), "2.npz": npz(a=[1], b=[2]), "3.npz": npz(a=[{}])}
    assert fetch_tick_dataset("1.npz", tmp_path).tolist() == [1]
    assert dict(fetch_tick_dataset("2.npz", tmp_path)) == {"a": 1, "b": 2}
    with pytest.raises(ValueError, match="pickle"):
        fetch_tick_dataset("3.npz", tmp_path)


@pytest.mark.parametrize("function", [fetch_tick_dataset, load_dataset, clear_dataset])
def test_a_path_outside_the_cache_is_refused(function, server, tmp_path):
    home, outside = tmp_path / "home", tmp_path / "outside"
    (home / "folder").mkdir(parents=True)
    outside.write_text("1 1:1")
    paths = ["../outside", "folder/../../outside", r"..\outside", outside, "", ".", "folder", 3]
    if sys.platform != "win32":
        (home / "link").symlink_to(tmp_path)
        paths.append("link/outside")
    for path in paths:
        with pytest.raises((ValueError, TypeError), match="dataset_path"):
            function(path, home)
    assert outside.exists()
    assert not server.asked


def test_clearing_spares_the_files_of_the_user(server, tmp_path):
    server.files |= {"a/edited": b"1 1:1", "b/plain": b"1 1:1"}
    for name in server.files:
        fetch_tick_dataset(name, tmp_path)
    (tmp_path / "a/edited").write_text("1 1:2.5")
    (tmp_path / "binary/notes").write_text("mine")
    clear_dataset("b/plain", tmp_path)
    clear_dataset("b/plain", tmp_path)
    with pytest.raises(FileNotFoundError):
        load_dataset("b/plain", tmp_path)
    assert (tmp_path / NAME).exists()
    clear_data_home(tmp_path)
    assert files_in(tmp_path) == {"a/edited", "binary/notes"}
    assert {path.name for path in tmp_path.iterdir()} == {"a", "binary"}


def test_the_cache_is_the_argument_then_the_variable_then_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / name)
    monkeypatch.setenv("TICK_DATASETS", str(tmp_path / "variable"))
    homes = [get_data_home(tmp_path / "argument"), get_data_home()]
    monkeypatch.delenv("TICK_DATASETS")
    homes.append(get_data_home())
    assert homes == [str(tmp_path / name) for name in ("argument", "variable", "rustglm")]
    assert all(Path(home).is_dir() for home in homes)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("binary/adult/adult.tst.bz2", (16281, 123)),
        ("regression/abalone/abalone.trn.bz2", (4177, 8)),
    ],
)
def test_published_files_have_ticks_shapes(name, shape):
    data_file(name)
    assert fetch_tick_dataset(name)[0].shape == shape


@pytest.mark.parametrize("action", [lambda home: fetch_tick_dataset(NAME, home), clear_data_home])
def test_what_a_killed_download_left_is_removed(action, tmp_path):
    folder = (tmp_path / NAME).parent
    for name, dead in (".download-abcd_123", True), (".download-abcd_456", False):
        (folder / name).mkdir(parents=True)
        (folder / name / "part").touch()
        os.utime(folder / name, (0, 0))
        if dead:
            os.utime(folder / name / "part", (0, 0))
    action(tmp_path)
    assert [path.name for path in folder.glob(".*")] == [".download-abcd_456"]
