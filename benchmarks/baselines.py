"""What a researcher would otherwise run. Each imports only what it needs, since some are timed as scripts."""

import csv


def tr8_derivation(abstract=False):
    """The expansion, signatures, phase mean and on-target sum by product-to-sum rewriting and integration."""
    import sympy as sp
    from sympy.simplify.fu import TR8

    a, b, c = sp.symbols("a b c", integer=True)
    j, k, n, p = sp.symbols("j k N p", integer=True, positive=True)
    t, u, v = sp.symbols("t phi1 phi2", real=True)
    t = t if abstract else 2 * sp.pi * k / p
    g, before = 2 * (sp.cos(t * a + u) + sp.cos(t * b + v)) ** 2 * sp.cos(t * c + u + v), None
    while g != before:
        g, before = sp.expand(TR8(sp.expand(g))), g
    signatures = [(x.args[0].coeff(u), x.args[0].coeff(v)) for x in g.atoms(sp.cos)]
    mean = sp.integrate(g, (u, 0, 2 * sp.pi), (v, 0, 2 * sp.pi)) / (2 * sp.pi) ** 2
    return signatures, sp.Sum(sp.simplify(mean.subs(c, a + b)), (j, 1, n)).doit() / n


def neuron_constants(activation):
    """S, V and R by adaptive quadrature over a quarter of the torus, to scipy's default tolerance."""
    import math

    from scipy.integrate import dblquad

    s = {"relu": lambda z: max(z, 0), "gelu": lambda z: z * (1 + math.erf(z / math.sqrt(2))) / 2}[activation]

    def mean(power, h):
        def integrand(u, v):
            return s(math.cos(u) + math.cos(v)) ** power * math.cos(h * u) * math.cos(h * v)

        return dblquad(integrand, 0, math.pi, 0, math.pi)[0] / math.pi**2

    signal = mean(1, 1)
    return signal, *(mean(2, h) / (2 * signal**2) - 0.5 for h in (0, 2))


def dense_margin(w_in, w_out):
    """One-hots through both layers in float64, some rows of the table at a time."""
    import numpy as np

    p = len(w_out)
    hot, smallest = np.eye(p), np.inf
    for rows in np.array_split(np.arange(p * p), max(1, p * p // 10_000)):
        a, b = np.divmod(rows, p)
        logits = (np.hstack([hot[a], hot[b]]) @ w_in.T) ** 2 @ w_out.T
        right = logits[np.arange(len(a)), (a + b) % p]
        logits[np.arange(len(a)), (a + b) % p] = -np.inf
        smallest = min(smallest, (right - logits.max(axis=1)).min())
    return smallest


def neuron_loop(w_in, w_out):
    """Purity, frequency match and phase lock, a neuron at a time."""
    import numpy as np

    p, rows, weights = len(w_out), [], []
    for inputs, output in zip(w_in, w_out.T, strict=True):
        spectra = [np.fft.rfft(x)[1:] for x in (inputs[:p], inputs[p:], output)]
        powers = [np.abs(x) ** 2 for x in spectra]
        shares = sum(x / x.sum() for x in powers) / 3
        k = shares.argmax()
        lock = np.cos(np.angle(spectra[0][k] * spectra[1][k] / spectra[2][k]))
        rows.append((shares[k], all(x.argmax() == k for x in powers), lock))
        weights.append(np.sqrt(np.prod([x.sum() for x in powers])))
    return np.average(rows, axis=0, weights=weights)


def ablations(w_in, w_out):
    """Purity from one FFT, then the accuracy on 256 pairs with each neuron's best wave kept, and taken out."""
    import numpy as np

    p = len(w_out)
    tables = w_in.reshape(-1, 2, p).transpose(1, 2, 0)
    spectra = np.fft.rfft(tables - tables.mean(axis=1, keepdims=True), axis=1)
    powers = (np.abs(spectra) ** 2).sum(axis=0)
    waves = np.fft.irfft(spectra * (powers == powers.max(axis=0)), p, axis=1)
    a, b = np.random.default_rng(0).integers(p, size=(2, 256))
    logits = [(x[0, a] + x[1, b]) ** 2 @ w_out.T for x in (waves, tables - waves)]
    return powers.max(axis=0) / powers.sum(axis=0), [np.mean(x.argmax(axis=1) == (a + b) % p) for x in logits]


def check_file(path):
    from safetensors.torch import load_file

    w_in, w_out = (load_file(path)[name].double().numpy() for name in ("fc1.weight", "fc2.weight"))
    return dense_margin(w_in, w_out), neuron_loop(w_in, w_out)


def bare_forward(module, p):
    import torch

    tokens = torch.cartesian_prod(torch.arange(p), torch.arange(p), torch.tensor([p]))
    with torch.no_grad():
        return [module(batch) for batch in tokens.split(1024)]


def forward_over_pairs(module, p):
    import torch

    with torch.no_grad():
        return [module(batch).argmax(1) for batch in torch.cartesian_prod(*[torch.arange(p)] * 2).split(1024)]


def row_loop(train, test, p):
    """Labels, ranges, duplicates, overlap and twins, a row at a time."""
    sets, faults = [], 0
    for path in (train, test):
        pairs = set()
        with open(path, newline="") as stream:
            for row in csv.DictReader(stream):
                a, b, label = int(row["a"]), int(row["b"]), int(row["label"])
                faults += (a + b) % p != label or not (0 <= a < p and 0 <= b < p) or (a, b) in pairs
                pairs.add((a, b))
        sets.append(pairs)
    return faults, len(sets[0] & sets[1]), sum((b, a) in sets[0] for a, b in sets[1])


def log_loop(path):
    """The columns of a log as floats, and its fit step, generalisation step and lowest later accuracy."""
    with open(path, newline="") as stream:
        rows = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(stream)]
    fit, generalise = (next(x["step"] for x in rows if x[name] >= 0.99) for name in ("train_acc", "test_acc"))
    return fit, generalise, min(x["test_acc"] for x in rows if x["step"] >= generalise)


def scipy_comparison(own, rival):
    """Rates, Kaplan-Meier medians, a permutation test and a bootstrap interval, for two patterns of CSV logs."""
    import glob

    import numpy as np
    from scipy import stats

    times, medians = [], []
    for pattern in (own, rival):
        logs = [np.loadtxt(file, delimiter=",", skiprows=1) for file in sorted(glob.glob(pattern))]
        first = np.array([x[x[:, 2] >= 0.99, 0].min(initial=np.inf) for x in logs])
        done = np.isfinite(first)
        times.append(np.where(done, first, [x[-1, 0] for x in logs]))
        stats.binomtest(int(done.sum()), len(done)).proportion_ci()
        curve = stats.ecdf(stats.CensoredData.right_censored(times[-1], ~done)).cdf
        medians.append(curve.quantiles[curve.probabilities >= 0.5][:1])
    test = stats.mannwhitneyu(*times, alternative="less", method=stats.PermutationMethod())
    ratio = stats.bootstrap(times, lambda x, y, axis: np.median(y, axis) / np.median(x, axis), method="percentile")
    return medians, test.pvalue, ratio.confidence_interval
