"""The short scripts that an expert would run instead. Each imports only what it needs, since some are timed whole."""


def smallest_margin(w_in, w_out, activation="square", rows=None, dtype="float64"):
    """Every pair of these values of a, by row look-up, in blocks and with no temporary arrays."""
    import numpy as np

    p = len(w_out)
    first, second, read_out = (np.ascontiguousarray(x.T, dtype) for x in (w_in[:, :p], w_in[:, p:], w_out))
    b, hidden, zeros, smallest = np.arange(p), np.empty_like(second), np.zeros_like(second[0]), np.inf
    for a in rows or range(p):
        np.add(first[a], second, out=hidden)
        if activation == "square":
            np.square(hidden, out=hidden)
        else:
            np.maximum(hidden, zeros, out=hidden)
        logits = hidden @ read_out
        right = logits[b, (a + b) % p]
        logits[b, (a + b) % p] = -np.inf
        smallest = min(smallest, (right - logits.max(axis=1)).min())
    return smallest


def fourier_measures(w_in, w_out):
    """Purity, frequency match and phase lock from one transform, and the accuracy on 256 pairs with each neuron's
    best wave kept, and taken out."""
    import numpy as np

    p, neurons = len(w_out), np.arange(len(w_in))
    layers = np.stack([w_in[:, :p], w_in[:, p:], w_out.T])
    layers -= layers.mean(axis=2, keepdims=True)
    angles = np.outer(np.arange(p), np.arange(p // 2 + 1)) % p * (2 * np.pi / p)
    cos, sin = np.cos(angles), np.sin(angles)
    real, imaginary = layers @ cos, layers @ -sin  # faster than an FFT of prime length
    powers = real**2 + imaginary**2
    best = powers[:2].sum(axis=0).argmax(axis=1)
    purity = powers[:2, neurons, best].sum(axis=0) / powers[:2].sum(axis=(0, 2))
    z = real[:, neurons, best] + 1j * imaginary[:, neurons, best]
    matched, lock = (powers.argmax(axis=2) == best).all(axis=0), np.cos(np.angle(z[0] * z[1] / z[2]))
    waves = (z.real[:2, None] * cos[:, best] - z.imag[:2, None] * sin[:, best]) * (2 / p)
    a, b = np.random.default_rng(0).integers(p, size=(2, 256))
    ablated = [(x[0, a] + x[1, b]) ** 2 @ w_out.T for x in (waves, layers[:2].transpose(0, 2, 1) - waves)]
    return purity.mean(), matched.mean(), lock.mean(), [np.mean(x.argmax(axis=1) == (a + b) % p) for x in ablated]


def check_file(path):
    """What the command prints, less the certificate."""
    from safetensors.numpy import load_file

    weights = load_file(path)
    w_in, w_out = (weights[name].astype(float) for name in ("fc1.weight", "fc2.weight"))
    return smallest_margin(w_in, w_out), fourier_measures(w_in, w_out)


def forward(module, p, *suffix):
    """The module's answer to every pair, followed by these tokens."""
    import torch

    tokens = torch.cartesian_prod(torch.arange(p), torch.arange(p), *(torch.tensor([x]) for x in suffix))
    with torch.inference_mode():
        return [module(batch).reshape(len(batch), -1, p)[:, -1].argmax(1) for batch in tokens.split(1024)]


def audit_rows(train, test, p):
    """Wrong labels, values out of range, duplicates, overlap and twins."""
    import numpy as np

    faults, seen = 0, []
    for path in (train, test):
        a, b, label = np.loadtxt(path, int, delimiter=",", skiprows=1, unpack=True)
        faults += np.sum(((a + b) % p != label) | (np.minimum(a, b) < 0) | (np.maximum(a, b) >= p))
        seen.append(np.bincount(a % p * p + b % p, minlength=p * p).reshape(p, p))
    duplicates = sum(np.sum(x > 1) for x in seen)
    return faults, duplicates, np.count_nonzero(seen[0] * seen[1]), np.count_nonzero(seen[0].T * seen[1])


def audit_log(path):
    """Whether a log is finite and in order, its fit step and generalisation step, and its lowest later accuracy."""
    import numpy as np

    table = np.loadtxt(path, delimiter=",", skiprows=1)
    step, _, train, test = table.T
    fit, generalise = np.argmax(train >= 0.99), np.argmax(test >= 0.99)
    return np.isfinite(table).all(), (np.diff(step) > 0).all(), step[fit], step[generalise], test[generalise:].min()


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


def tr8_derivation():
    """The expansion, signatures, phase mean and on-target sum by product-to-sum rewriting and integration."""
    import sympy as sp
    from sympy.simplify.fu import TR8

    a, b, c = sp.symbols("a b c", integer=True)
    j, n = sp.symbols("j N", integer=True, positive=True)
    t, u, v = sp.symbols("t phi1 phi2", real=True)
    g, before = 2 * (sp.cos(t * a + u) + sp.cos(t * b + v)) ** 2 * sp.cos(t * c + u + v), None
    while g != before:
        g, before = sp.expand(TR8(sp.expand(g))), g
    signatures = [(x.args[0].coeff(u), x.args[0].coeff(v)) for x in g.atoms(sp.cos)]
    mean = sp.integrate(g, (u, 0, 2 * sp.pi), (v, 0, 2 * sp.pi)) / (2 * sp.pi) ** 2
    return signatures, sp.Sum(sp.simplify(mean.subs(c, a + b)), (j, 1, n)).doit() / n
