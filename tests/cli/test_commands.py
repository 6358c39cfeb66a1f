import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dglsampler as ds
from dglsampler.cli import main

SPEC = """seed_op { op_name: "s" node_set_name: "user" }
sampling_ops { op_name: "a" input_op_names: "s" edge_set_name: "buys" sample_size: 5
               strategy: RANDOM_UNIFORM }"""
IMPORT = "import --nodes user=users.csv --edges user:buys:item=buys.csv --out store"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("users.csv").write_text("id,label,age,test_mask\nann,1,30,1\n007,0,41,0\ncy,1,52,1\n")
    Path("buys.csv").write_text("user,item,weight\nann,10,1\nann,20,2\n007,10,3\n")
    Path("spec.pbtxt").write_text(SPEC)


@pytest.fixture
def command(capsys):
    def run(words):
        try:
            status = main(words.split())
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        # As a terminal shows it: a slow run draws a progress bar, and then wipes it.
        return status, out, "\n".join(line.rpartition("\r")[2] for line in err.split("\n"))

    return run


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("name", ["", "import", "info", "verify", "sample", "partition", "run"])
def test_help(command, name):
    status, out, _ = command(f"{name} --help")
    assert status == 0 and out.startswith(f"usage: dglsampler {name}")


def test_from_tables_to_records(command):
    assert command(IMPORT) == (0, "wrote store: 5 nodes, 3 edges\n", "")
    assert command("verify store") == (0, "store is sound\n", "")
    lines = [line.split() for line in command("info store")[1].splitlines()]
    assert ["edges", "user:buys:item:", "3"] in lines and ["weight", "float32"] in lines
    (relation,) = json.loads(command("info store --json")[1])["relations"]
    assert relation["in_degrees"] == {"mean": 1.5, "max": 2, "histogram": [0, 1, 1]}
    assert relation["out_degrees"]["histogram"] == [1, 1, 1]

    Path("seeds.txt").write_text("007\n\nann\n")
    for options, seeds, fields in [
        ("", ["ann", "007", "cy"], {"age", "weight"}),
        ("--mask test_mask --fields age --plain", ["ann", "cy"], {"age"}),
        ("--seeds seeds.txt --structure-only", ["007", "ann"], set()),
    ]:
        assert command(f"sample store --spec spec.pbtxt --out r.tsv {options}")[0] == 0
        records = list(ds.io.read_records("r.tsv"))
        assert [record.columns["seed"] for record in records] == seeds
        g = records[seeds.index("ann")].graph
        assert {*g.ndata, *g.edata} == {ds.io.ORIGINAL_ID, *fields}
        assert g.canonical_etypes == [("item", "buys", "user")]
        assert sorted(ds.io.original_ids(g, ntype="item")) == ["10", "20"]


def test_import_options_and_warnings(command):
    Path("e.txt").write_text("1;2;0,5;;04/05/2024;hello\n2;3;1;7;04/05/2024;there\n")
    status, _, err = command(
        "import e.txt --out store --names a,b,x,y,time,note --src a --dst b --decimal , "
        "--missing 0 --dates mdy --stack feat=x,y --columns a=text,b=text"
    )
    assert (status, err.count("\n")) == (0, 1) and "warning: e.txt: column 'note'" in err
    g = ds.load("store")
    assert g.edata["feat"].tolist() == [[0.5, 0], [1, 7]]
    assert (g.edata["time"][0], ds.io.original_ids(g)) == (1712275200, ["1", "2", "3"])
    assert command("import store --out copy")[:2] == (0, "wrote copy: 3 nodes, 2 edges\n")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("import buys.csv", 2, "--out"),
        ("import --out new", 1, "nothing to import"),
        ("import gone.csv --out new", 1, "gone.csv: No such file"),
        ("import buys.csv --out store", 1, "buys.csv, line 1"),
        ("import --edges buys=buys.csv --out new", 1, "SRC:RELATION:DST"),
        ("import store --out new --missing 0", 1, "--missing does not apply"),
        ("import store --out users.csv", 1, "exists"),
        (f"{IMPORT} --columns id=wide", 1, "'wide'"),
        ("info .", 1, "holds no graph"),
        ("verify users.csv", 1, "not a graph store"),
        ("sample store --spec users.csv --out r.csv", 1, "users.csv: Not a SamplingSpec"),
        ("sample store --spec spec.pbtxt --out r.csv --edge-dir in", 1, "edge_dir='out'"),
        ("sample store --spec spec.pbtxt --out r.csv --seeds spec.pbtxt", 1, "has the id"),
        ("sample store --spec spec.pbtxt --out r.csv --mask m", 1, "'m'"),
        ("sample store --spec spec.pbtxt --out r.csv --fields f", 1, "'f'"),
        ("sample store --spec spec.pbtxt --out r.csv --ids u64", 1, "integer ids"),
        ("sample store --spec spec.pbtxt --out spec.pbtxt", 1, "replace the input"),
        ("sample store --spec spec.pbtxt --out .", 1, "not a regular file"),
        ("run gone.py", 1, "gone.py: No such file"),
    ],
)
def test_a_failure_is_one_line_and_changes_nothing(command, words, status, message):
    command(IMPORT)
    before = files()
    found, out, err = command(words)
    assert (found, out, err.count("\n")) == (status, "", 1) and message in err
    assert files() == before


def test_verify_finds_a_changed_byte(command):
    command(IMPORT)
    (path,) = Path("store").glob("*.bin")
    path.write_bytes(b"\x05" + path.read_bytes()[1:])
    status, _, err = command("verify store")
    assert status == 1 and "field 'label' of 'user' fails its checksum" in err


def test_termination_removes_the_unfinished_store(command, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: signal.raise_signal(signal.SIGTERM))
    before = files()
    assert command(IMPORT) == (130, "", "dglsampler: interrupted\n")
    assert files() == before


def run_script(source, *arguments):
    Path("scripts").mkdir()
    Path("scripts/helper.py").write_text("NAME = 'beside'\n")
    Path("scripts/train.py").write_text(source)
    environment = {**os.environ, "PYTHONPATH": str(Path(ds.__file__).parents[1])}
    words = [sys.executable, "-m", "dglsampler", "run", "scripts/train.py", *arguments]
    return subprocess.run(words, capture_output=True, text=True, env=environment, timeout=200)


SCRIPT = """
import multiprocessing, sys
import dgl, helper, torch

def work():
    g = dgl.graph(([0, 1], [1, 1]))
    total = dgl.ops.copy_u_sum(g, torch.ones(2, 1)).sum().item()
    print(total, sys.modules["dgl.ops.spmm"].gspmm_internal.__code__.co_filename, flush=True)

if __name__ == "__main__":
    print(sys.argv, helper.NAME, __spec__, sys.modules[__name__].work is work, flush=True)
    work()
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join()
    sys.exit(7)
"""


def test_run_gives_a_script_and_its_children_an_accelerated_dgl(dgl):
    result = run_script(SCRIPT, "--help", "--", "x")
    assert result.returncode == 7, result.stderr
    first, parent, child = result.stdout.splitlines()
    assert first == "['scripts/train.py', '--help', '--', 'x'] beside None True"
    assert parent == child and parent.startswith(f"2.0 {Path(ds.__file__).parent}")


def test_run_shows_the_scripts_own_traceback(dgl):
    result = run_script("def f():\n    raise ValueError('mine')\nf()\n")
    frames = [line for line in result.stderr.splitlines() if line.startswith("  File")]
    assert result.returncode == 1 and result.stderr.endswith("ValueError: mine\n")
    assert len(frames) == 2 and all("train.py" in frame for frame in frames)
