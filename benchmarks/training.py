"""The rows that train, and the script that they are timed against."""

import grokcheck
from benchmarks.cases import case, cli, nets

BASELINE = "PyTorch: `embedding_bag`, autograd, fused AdamW"


def expert_training(p, width, steps, runs=1):
    """What an expert would write, in float32. It logs nothing, where grokcheck logs its whole history."""
    import torch
    import torch.nn.functional as F

    for seed in range(runs):
        torch.manual_seed(seed)
        pairs = torch.cartesian_prod(torch.arange(p), torch.arange(p))[torch.randperm(p * p)[: round(p * p / 2)]]
        rows, targets = pairs + torch.tensor([0, p]), torch.eye(p)[pairs.sum(1) % p]
        w_in = (torch.randn(2 * p, width) / (2 * p) ** 0.5).requires_grad_()
        w_out = (torch.randn(p, width) / width**0.5).requires_grad_()
        optimiser = torch.optim.AdamW([w_in, w_out], 0.01, (0.9, 0.98), weight_decay=1.0, fused=True)
        for _ in range(steps):
            optimiser.zero_grad()
            F.mse_loss(F.linear(F.embedding_bag(rows, w_in, mode="sum") ** 2, w_out), targets).backward()
            optimiser.step()


@case("`grokcheck.train`, 500 steps", BASELINE, *nets((31, 160), (97, 512), (251, 1024)))
def training(p, N):
    return lambda: grokcheck.train(p=p, width=N, train_fraction=0.5, steps=500), lambda: expert_training(p, N, 500)


@case("`grokcheck.sweep`, 500 steps", "a loop of the same", {"p": 31, "N": 160, "runs": 16})
def sweep(p, N, runs):
    return (
        lambda: grokcheck.sweep(p=p, width=N, train_fraction=0.5, steps=500, seed=range(runs)),
        lambda: expert_training(p, N, 500, runs),
    )


@case("`train` command, 2,000 steps", "the same, as a script", *nets((61, 300)))
def command(p, N):
    options = "--p", p, "--width", N, "--train-fraction", 0.5, "--steps", 2000
    script = f"from benchmarks.training import expert_training; expert_training({p}, {N}, 2000)"
    return cli("train", *options, "--out", "run.safetensors", "--force"), ["-c", script]
