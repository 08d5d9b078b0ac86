"""The page's words, for a reader who has never heard of grokking."""

import re
from dataclasses import dataclass

import grokcheck
from grokcheck.questions import Answer
from grokcheck.training.run import Run

INTRODUCTION = """
# What is grokking?

A network can learn its examples by heart, seem stuck, and only much later find the rule behind them.
That late change is called **grokking**. Here you can make it happen in seconds.

The task is clock arithmetic. With modulus 23, numbers wrap round at 23, so 20 + 5 = 2. There are 23 x 23 = 529
pairs (a, b). The network is shown the answers to some, the **training** pairs. The rest are **held out**:
it never sees their answers, so it gets them right only if it has found the rule.

## 1. Train a network

Press **Train** with the settings as they are. Then change one thing at a time:

- **Training fraction 0.2.** With too few examples, it only memorises.
- **Weight decay 0.** Nothing pushes it from memorising to the rule, which needs smaller weights.
- **Activation linear.** It cannot even learn the training pairs.
- **Task** `a^2+a*b+b^2`. Some rules are much harder to find than others.
"""
PRUNING = """
**Does it need every neuron?** Pruning removes neurons for good. The run then trains on for as many steps as
the slider says, with the learning rates, weight decay and dropout that the controls show.
"""
THEORY = """
## 2. Why waves can add

A network that has grokked addition holds a wave in each neuron. Such a network can also be written down,
with no training. Each neuron gives every possible answer a score. At the right answer the neurons' waves are
in step, and add up. At a wrong one they are out of step, and mostly cancel.
"""
OPENING = """
## 3. Explain a saved model

Choose a run saved above, or a checkpoint of your own. A saved run uses none of the options.
A checkpoint needs those that its file does not show, and a message says which. Its task is taken
to be a+b unless you choose another.
"""
TERMS = (
    "A certificate is a proof, with rounding errors allowed for, that the right answer scores highest on every pair. "
    "A held-out pair (a, b) is twin-free if (b, a) was not trained on either. "
    "Waves are sufficient if the network is right with them alone, and necessary if it fails without them."
)
NO_WAVES = "This task has no waves that the page could look for, so the figures of waves are left out."
WAVE_FAULTS = {
    "fourier.purity": "its neurons are not pure waves",
    "fourier.sufficient": "its waves alone do not give the answers",
    "fourier.necessary": "its answers do not rest on its waves",
    "fourier.frequency-match": "too few neurons keep to one frequency",
    "fourier.phase-lock": "its waves are out of step",
    "fourier.embedding": "it does not write the numbers as waves",
}
CERTIFICATES = {
    "proved": "On every pair the right answer scores highest, even allowing for rounding errors.",
    "refuted": "On some pair a wrong answer scores at least as high as the right one. Try more neurons.",
    "undecided": "On some pair two scores are too close to call.",
}


@dataclass(frozen=True)
class Caption:
    alt: str  # what the figure is, for a reader who cannot see it
    look_for: str


CURVES = Caption(
    "Accuracy and loss against the step, for training and held-out pairs",
    "the gap between the lines. Accuracy is the share of pairs right; loss is the size of the errors. If the dashed "
    "line reaches 100% and the solid one follows only later, that is grokking. "
    "The steps are on a log scale.",
)
TABLE = Caption(
    "The table of all pairs, coloured by whether the network answers each rightly",
    "orange turning to pale blue. Each square is one pair (a, b). Orange ones are held-out pairs that the network "
    "gets wrong. When it has found the rule, none is left.",
)
NEURONS = Caption(
    "Tiles that show the input of some neurons over all pairs",
    "a regular pattern. Each tile is one neuron's input for every pair (a, b). A memorising neuron looks like random "
    "tartan; one that has found the rule is a wave that repeats k times. Purity is 1 for a perfect wave. For "
    "products, the waves are in a reordering of the numbers, so trust the purity over your eye.",
)
LOGITS = Caption(
    "Each frequency's share of the scores, and the mean score by distance from the right answer",
    "bars that add up to nearly 100%. A logit is the score of a possible answer, and each bar is one wave's share of "
    "the scores. The waves crest together only at the right answer: the peak at 0. A network that has only "
    "memorised has a peak too, from its training pairs, but its bars add up to far less.",
)
INTERFERENCE = Caption(
    "Waves added head to tail, and the size of their sum against their alignment",
    "the blue path straightening as you raise the alignment. Each small step is one wave. Out of step, N waves wander "
    "and add up to about the square root of N. In step, they add up to N.",
)
GROWTH = Caption(
    "The score of each possible answer to one sum, at three widths",
    "the orange bar, the right answer, standing clear of the rest as the number of neurons N grows.",
)
LOSS_LAW = Caption(
    "The written-down network's error against its width, on logarithmic axes",
    "dots that follow the lines. Dots are networks with random phases, lines are what the theory predicts, and the "
    "dotted line is your N. With all frequencies the error keeps falling as neurons are added.",
)

OUTCOMES = {
    "grokked": "It grokked. It had learnt its training pairs by step {fit:.0f}, but got the held-out pairs right only "
    "at step {generalise:.0f}: first it memorised, then it found the rule.",
    "immediate": "It found the rule by step {generalise:.0f}, with no long wait after learning its training pairs. "
    "That is ordinary learning, and not grokking.",
    "unresolved": "It found the rule by step {generalise:.0f}, too soon after learning its training pairs to tell "
    "whether it waited. A smaller training fraction makes the wait longer.",
    "partial": "It has nearly found the rule, but still gets some held-out pairs wrong. More steps or data may help.",
    "memorised": "It memorised. It had learnt its training pairs by step {fit:.0f}, but has not found the rule. "
    "More data, more steps or more weight decay may help.",
    "unfitted": "It has not even learnt its training pairs. It may need more steps, more neurons, another activation, "
    "lower learning rates or less weight decay.",
    "collapsed": "It found the rule by step {generalise:.0f}, and then lost it.",
    "diverged": "It diverged: its weights grew without limit. Lower the learning rates.",
}


def outcome(run: Run) -> str:
    """What became of a run, as `audit_curves` judges it."""
    if run.status == "diverged":
        return OUTCOMES["diverged"]
    if run.recipe.train_fraction == 1:
        return "It was trained on every pair, so its accuracy cannot tell the rule from memory."
    if len(run.history["step"]) < 2:
        return "It was stopped before it had taken a step."
    (curve,) = grokcheck.audit_curves(run).sources.values()
    if curve.outcome == "immediate" and curve.fit_step is None:
        return f"It found the rule by step {curve.generalise_step:.0f}, without learning all its training labels."
    return OUTCOMES[curve.outcome].format(fit=curve.fit_step, generalise=curve.generalise_step)


def accuracies(run: Run) -> str:
    last, given, wrong = run.final, len(run.train_pairs), int(run.corrupted.sum())
    text = f"It repeats {last['train_acc']:.1%} of its {given} training labels"
    if run.recipe.train_fraction < 1:
        text += f", and gets {last['test_acc']:.1%} of the held-out pairs right"
    text += f". A blind guess gets {1 / run.recipe.p:.1%}."
    if left_out := int((~run.task.domain).sum()):
        text += f" The task leaves out {left_out} pairs, as division must those with no answer."
    if wrong:
        text += (
            f" Corruption made {wrong} of those labels wrong. The curves count agreement with the labels, but "
            f"the table and the checks count true answers: a network that repeats every label has only "
            f"{given - wrong} of {given} training pairs right."
        )
    return text


def pruning(before: Run, after: Run) -> str:
    if after.status == "diverged":
        return OUTCOMES["diverged"]
    had, has = (
        f"{(~run.pruned).sum()} neurons at step {run.step}, it got {run.final['test_acc']:.1%}"
        for run in (before, after)
    )
    return f"With {had} of the held-out pairs right. With {has}. The figures above now show that run."


def reason(answer: Answer) -> str:
    """Without the checks' ids, or advice on waiving them."""
    faults = [WAVE_FAULTS.get(id, id) for id in re.findall(r"fourier\.[a-z-]+", answer.reason)]
    return f"{'; '.join(faults)}." if answer.state == "refuted" and faults else answer.reason
