"""The rows that train, and the script that they are timed against."""

import grokcheck
from benchmarks.cases import case, cli

BASELINE = "PyTorch: row look-ups, autograd, fused AdamW"


def expert_training(p, width, steps, runs=1, activation="square", loss="mse"):
    """What an expert would write, in float32. It logs nothing, where grokcheck logs its whole history.

    `index_select` is as fast here as `embedding_bag`, or faster. Plain indexing and one-hots are slower.
    """
    import torch
    import torch.nn.functional as F

    activate = {"square": torch.square, "relu": F.relu_, "gelu": F.gelu, "z^3": lambda z: z**3}[activation]
    for seed in range(runs):
        torch.manual_seed(seed)
        chosen = torch.randperm(p * p)[: round(p * p / 2)].sort().values
        a, b = chosen // p, chosen % p
        labels, b_rows = (a + b) % p, b + p
        criterion, targets = (F.mse_loss, torch.eye(p)[labels]) if loss == "mse" else (F.cross_entropy, labels)
        w_in = (torch.randn(2 * p, width) / (2 * p) ** 0.5).requires_grad_()
        w_out = (torch.randn(p, width) / width**0.5).requires_grad_()
        optimiser = torch.optim.AdamW([w_in, w_out], 0.01, (0.9, 0.98), weight_decay=1.0, fused=True)
        for _ in range(steps):
            optimiser.zero_grad()
            hidden = activate(w_in.index_select(0, a).add_(w_in.index_select(0, b_rows)))
            criterion(F.linear(hidden, w_out), targets).backward()
            optimiser.step()


@case(
    "`grokcheck.train`",
    BASELINE,
    {"p": 31, "N": 160, "steps": 1000},
    {"p": 97, "N": 512, "steps": 200},
    {"p": 251, "N": 1024, "steps": 20},
)
def training(p, N, steps, **options):
    return (
        lambda: grokcheck.train(p=p, width=N, train_fraction=0.5, steps=steps, **options),
        lambda: expert_training(p, N, steps, **options),
    )


@case("`grokcheck.sweep`", "a loop of the same", {"p": 31, "N": 160, "steps": 500, "runs": 16})
def sweep(p, N, steps, runs):
    return (
        lambda: grokcheck.sweep(p=p, width=N, train_fraction=0.5, steps=steps, seed=range(runs)),
        lambda: expert_training(p, N, steps, runs),
    )


@case("`train` command", "the same, as a script", {"p": 61, "N": 300, "steps": 2000})
def command(p, N, steps):
    options = "--p", p, "--width", N, "--train-fraction", 0.5, "--steps", steps
    script = f"from benchmarks.training import expert_training; expert_training({p}, {N}, {steps})"
    return cli("train", *options, "--out", "run.safetensors", "--force"), ["-c", script]
