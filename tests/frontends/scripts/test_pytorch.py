"""PyTorch in a dry run. It is imported only in other processes, as a process that has it follows
every call with it."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest

import foretell as ft
from foretell.cli.commands import run_command
from foretell.settings import Settings
from tests.support.dry_runs import MB, dry, whole, write

needs_torch = pytest.mark.skipif(
    not (find_spec("torch") or os.environ.get("CI")), reason="PyTorch is not installed"
)
pytestmark = pytest.mark.usefixtures("guarded")
SCHEMA = json.loads((Path(ft.__file__).parent / "reports/json_plan.schema.json").read_text())

TRAINING = """
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = [nn.Linear(4096, 4096) for _ in range(70)]
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    data = TensorDataset(torch.randn(640_000, 4096))
    for (x,) in DataLoader(data, batch_size=64, shuffle=True, num_workers=2):
        optimizer.zero_grad()
        loss = model(x.to(device)).square().mean()
        loss.backward()
        optimizer.step()
        if loss.item() < 1e-3:
            break
    torch.save(model.state_dict(), "model.pt")
"""
WEIGHT_BYTES = 70 * 4097 * 4096 * 4

FEATURES = """
    import copy
    import numpy as np
    import torch
    from torch import nn
    from torch.nn import functional as F
    from torch.utils.checkpoint import checkpoint
    from torch.utils.data import DataLoader, Dataset

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    parts = nn.Linear(512, 1024), nn.Dropout(), nn.LayerNorm(1024), nn.Linear(1024, 10)
    model = nn.Sequential(*parts).to(device)
    x, y = torch.randn(600, 512, device=device), torch.randint(10, (600,)).to(device)

    for options in ({"foreach": True}, {"fused": True}):
        optimizer = torch.optim.AdamW(model.parameters(), **options)
        scaler = torch.amp.GradScaler(device.type)
        with torch.autocast(device.type):
            scores = checkpoint(torch.compile(model), x, use_reentrant=False)
        assert scores.dtype.itemsize == 2
        scaler.scale(F.cross_entropy(scores.float(), y)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        assert optimizer.state[parts[0].weight]["exp_avg"].device.type == device.type

    torch.save({"model": model.state_dict(), "epoch": 3}, "saved.pt")
    saved = torch.load("saved.pt")
    copy.deepcopy(model).load_state_dict(saved["model"])
    assert saved["epoch"] == 3
    parts[3].bias.data = x[:, :10].mean(0)

    table = np.ones((10**6, 512), np.float32)
    with torch.inference_mode():
        found = model(torch.from_numpy(table).to(device)).cpu().numpy()
    assert found.argmax(1).shape == (10**6,)

    windows = [table[at : at + 5] for at in torch.tensor([3, 900_000])]
    assert np.concatenate([*windows, x.cpu()]).shape == (610, 512)

    class Rows(Dataset):
        def __len__(self):
            return 100_000

        def __getitem__(self, at):
            return table[at], at % 10

    rows, labels = next(iter(DataLoader(Rows(), 20_000)))
    assert rows.shape == (20_000, 512) and labels.shape == (20_000,)

    assert torch.arange(10, device=device).sum().item() == 45
    assert torch.tensor([1, 2, 3], device=device).cumsum(0).tolist() == [1, 3, 6]
    assert not torch.isnan(x).any()
    losses = torch.zeros(2)
    losses[0] = x.sum().item()
    kept = x[x > 0]
    if kept.mean() > 0:
        print(f"{kept.mean():.3f}", kept)
    torch.distributions.Normal(x, 1.0).sample()
    packed = nn.utils.rnn.pack_padded_sequence(x.view(20, 30, 512), [15] * 30)
    assert nn.LSTM(512, 8).to(device)(packed)[0].data.shape == (450, 8)
    torch.fft.rfft(x)
"""

COUNTED = """
    import torch
    from torch import nn
    from torch.utils.flop_counter import FlopCounterMode
    import foretell as ft

    convolutions = nn.Sequential(
        nn.Conv2d(3, 32, 3, 2), nn.Conv2d(32, 64, 1), nn.ConvTranspose2d(64, 16, 4, 2)
    )
    dense, images = nn.Linear(64, 4000), torch.randn(8, 3, 63, 63)
    optimizer = torch.optim.SGD(dense.parameters(), lr=1.0)
    dense.bias.share_memory_()

    def step(images):
        rows = dense(convolutions(images).flatten(1, 2))[:, :100]
        (rows @ rows.mT).sum().backward()
        optimizer.step()
        with torch.no_grad():
            dense.bias.add_(1)

    before = [x.clone() for x in dense.parameters()]
    plan = ft.explain_call(step, images, time_limit=40)
    assert all(map(torch.equal, before, dense.parameters())) and dense.weight.grad is None
    with FlopCounterMode(display=False) as counter:
        step(images)
    print(counter.get_total_flops())
    print(plan.to_json())
"""


def shares(peak):
    return {x["purpose"]: x["bytes"] for x in peak["peak_shares"]}


def operators(document):
    return [x for line in document["lines"] for x in line["operators"]]


@pytest.mark.slow
@needs_torch
def test_a_long_epoch_of_a_large_network(capsys):
    report = whole(TRAINING, time_limit=10)
    held = shares(report.forecast)
    assert held["parameters"] == held["gradients"] == WEIGHT_BYTES
    assert held["optimizer state"] == 2 * WEIGHT_BYTES + 140 * 4
    assert report.peak == pytest.approx(4 * WEIGHT_BYTES + 640_000 * 4096 * 4, rel=0.05)
    assert sum(held.values()) == pytest.approx(report.peak)
    assert report.alive("parameters")["copies"] == 140
    assert report.line("loss.backward")["runs"] == 10_000
    assert "runs to its limit of 10,000 iterations" in report.assumed
    assert "there is no GPU" in report.assumed
    assert not Path("model.pt").exists()

    found = {(x["opcode"], *x["scope"]): x for x in operators(report.document)}
    assert found["aten.addmm", "Sequential", "7"]["flops"] == pytest.approx(1e4 * 128 * 4096**2)
    assert found["aten.mm", "Sequential", "7", "backward"]["runs"] == 20_000

    Path("plan.pb").write_bytes(report.plan._formatted("pb"))
    assert run_command(["graph", "plan.pb", "--devices=2", "--link-speed=10GB/s"]) == 0
    assert "critical path" in capsys.readouterr().out
    assert report.plan._compared_with(report.document, "text")


@needs_torch
@pytest.mark.slow
def test_the_same_on_a_card():
    report = whole(TRAINING, settings=Settings(gpu="t4"), time_limit=10)
    jsonschema.validate(report.document, SCHEMA)
    card, held = report.forecast["gpu"], shares(report.forecast["gpu"])
    assert "the card has 16 GB, so it does not fit" in report.plan._formatted("slurm")
    assert held["parameters"] == held["gradients"] == held["optimizer state"] / 2 == WEIGHT_BYTES
    # On a card, Adam works on all the tensors at once, and so holds one more copy.
    assert card["peak_bytes"] == pytest.approx(5 * WEIGHT_BYTES + 600 * MB, rel=0.01)
    assert card["moved_bytes"] == pytest.approx(WEIGHT_BYTES + 640_000 * 4096 * 4, rel=0.01)
    assert card["seconds_in_16_bits"] < card["seconds_in_float32"] == card["seconds"]
    assert report.peak < 2 * WEIGHT_BYTES + 640_000 * 4096 * 4
    text = report.plan.to_text()
    assert "the card has 16 GB, so it does not fit" in text
    assert "unmeasured" in text
    assert "\nthe GPU's peak by purpose" in text
    assert "GPU time, unmeasured" in report.plan.to_html()


@pytest.mark.slow
@needs_torch
@pytest.mark.parametrize("gpu", [None, "h100"])
def test_what_scripts_do_with_tensors(gpu):
    report = whole(FEATURES, settings=Settings(gpu=gpu) if gpu else Settings())
    for text in ("eager mode", "the mask selects 153,600", ":taken=", "fft_r2c has no cost model"):
        assert text in report.assumed
    assert report.line("torch.fft.rfft")["seconds"] > 0
    # The peak is in the dropout, whose mask has bytes on a card, and floats on a processor.
    peak = report.forecast["gpu"]["peak_bytes"] - 600 * MB if gpu else report.peak
    assert peak == pytest.approx(10**6 * (512 * 4 + 1024 * (9 if gpu else 12)), rel=0.04)
    assert {x.name for x in Path().iterdir()} == {"job.py"}


@pytest.mark.slow
@needs_torch
def test_a_call_changes_no_tensor_and_counts_flops_as_pytorch_does():
    write(COUNTED)
    done = subprocess.run([sys.executable, "job.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    flops, _, document = done.stdout.partition("\n")
    assert sum(x["flops"] for x in operators(json.loads(document))) == pytest.approx(int(flops))


@needs_torch
def test_a_script_that_demands_cuda_names_the_flag():
    report = dry("import torch\nx = torch.ones(3)\nx.cuda()")
    assert report.stop["line"] == 3
    assert "--gpu" in report.stop["message"]


def test_without_pytorch_the_error_says_what_to_install():
    report = dry("import sys\nsys.modules['torch'] = None\nimport torch")
    assert 'pip install ".[torch]"' in report.stop["message"]


@pytest.mark.slow
@needs_torch
def test_the_hosts_peak_names_the_results_that_came_from_the_gpu():
    script = """
        import numpy as np, torch
        model, scores = torch.nn.Linear(100, 1000).cuda(), []
        for _ in range(4):
            with torch.no_grad():
                scores.append(model(torch.ones(10**5, 100, device="cuda")).cpu().numpy())
        joined = np.concatenate(scores)
    """
    report = whole(script, settings=Settings(gpu="l4"))
    assert report.alive("scores[...]")["bytes"] == 1.6e9
    assert report.forecast["peak_shares"] == []
