"""The DDP example under torchrun, on loopback."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import dglsampler as ds

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's loopback and signals")

ROOT = Path(__file__).parents[2]

# On the first attempt, rank 1 dies two steps after the checkpoint of step 10.
KILLED_ONCE = """
import itertools, os, signal
import distributed_sage

labels_of, steps = distributed_sage.labels_of, itertools.count(1)

def labels_or_death(*arguments):
    if next(steps) == 13 and os.environ["RANK"] + os.environ["TORCHELASTIC_RESTART_COUNT"] == "10":
        os.kill(os.getpid(), signal.SIGKILL)
    return labels_of(*arguments)

distributed_sage.labels_of = labels_or_death
distributed_sage.main()
"""


def torchrun(script, *arguments, ranks=2, device="cpu"):
    paths = [str(ROOT), str(ROOT / "examples"), os.environ.get("PYTHONPATH", "")]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": os.pathsep.join(paths)}
    environment["NCCL_SOCKET_IFNAME"] = "lo"
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += ["--max-restarts=1", script, f"--device={device}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_restart_after_a_kill_ends_with_the_same_model(tmp_path):
    g = runpy.run_path(ROOT / "examples/academic.py")["academic_graph"](3000)
    ds.distributed.partition(g, tmp_path / "parts", 2)
    (tmp_path / "killed_once.py").write_text(KILLED_ONCE)
    options = [f"--parts={tmp_path / 'parts'}", "--epochs=4", "--checkpoint-every=5", "--fanout=4"]

    plain = torchrun(ROOT / "examples/distributed_sage.py", *options, f"--checkpoint={tmp_path}/a")
    resumed = torchrun(tmp_path / "killed_once.py", *options, f"--checkpoint={tmp_path}/b")
    assert "resuming at step 10" in resumed
    assert float(re.search(r"test accuracy (\S+)%", plain)[1]) > 80
    first, second = (torch.load(tmp_path / name, weights_only=True) for name in "ab")
    assert first["ranks"][1]["loaders"] == second["ranks"][1]["loaders"]
    torch.testing.assert_close(first["model"], second["model"])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_over_nccl():
    ranks, script = min(torch.cuda.device_count(), 2), ROOT / "examples/distributed_sage.py"
    output = torchrun(script, "--epochs=2", ranks=ranks, device="cuda")
    assert float(re.search(r"test accuracy (\S+)%", output)[1]) > 85
