"""What the page lets one choose about a run. Each setting is declared once, for its control and for headings."""

from collections.abc import Mapping
from dataclasses import dataclass

from grokcheck.training.recipe import Recipe

Value = float | str | None
Choices = Mapping[str, Value]  # by keyword of `train`
TASKS = ("a+b", "a-b", "a*b", "a/b", "a^2+b^2", "a^2+a*b+b^2")


@dataclass(frozen=True)
class Setting:
    label: str
    hint: str
    default: float | str
    span: tuple[float, float, float] = (0, 0, 0)  # a slider's start, stop and step
    options: tuple[str, ...] = ()  # or a menu's entries
    form: str = ""  # how a heading prints its value

    def shown(self, value: Value) -> str:
        return f"{self.label.lower()} {value:{self.form}}"


SETTINGS = {
    "op": Setting("Task", "The rule that fills the table.", "a+b", options=TASKS),
    "activation": Setting(
        "Activation", "What a neuron does to its input.", "square", options=("square", "relu", "gelu", "linear")
    ),
    "p": Setting("Modulus", "Answers wrap round at this number, p.", 23, (5, 59, 1)),
    "width": Setting("Width", "How many neurons the network has.", 128, (16, 512, 16)),
    "train_fraction": Setting("Training fraction", "The share of pairs it sees.", 0.6, (0.1, 0.9, 0.01), form=".0%"),
    "corruption": Setting("Corrupted labels", "The share taught a wrong answer.", 0, (0, 0.5, 0.01), form=".0%"),
    "seed": Setting("Seed", "Decides the split and the first weights.", 0, (0, 99, 1)),
    "steps": Setting("Steps", "How many times the weights are adjusted.", 600, (100, 5000, 100)),
    "lr": Setting("Input learning rate", "A step's size in the first layer.", 0.01, (0, 0.05, 0.001), form="g"),
    "lr_out": Setting("Output learning rate", "A step's size in the second.", 0.01, (0, 0.05, 0.001), form="g"),
    "weight_decay": Setting("Weight decay", "How hard weights are pulled to zero.", 1, (0, 5, 0.1), form="g"),
    "dropout": Setting("Dropout", "The share of neurons silenced at random.", 0, (0, 0.8, 0.05), form=".0%"),
}
DEFAULTS: Choices = {name: setting.default for name, setting in SETTINGS.items()}


def describe(recipe: Recipe) -> str:
    """Read off the run itself, never off the controls, which may have moved since."""
    first, second = recipe.rates
    used = recipe.plain() | {"lr": first, "lr_out": second, "weight_decay": recipe.decay}
    return ", ".join(setting.shown(used[name]) for name, setting in SETTINGS.items())
