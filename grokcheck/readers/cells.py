"""One cell of a table, as a number or as a name, however a spreadsheet or a script has written it."""

import functools
import math
import re
from collections.abc import Iterable

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "none", "null", "-"}
_NUMBER = re.compile(r"[-+\u2212]?(\.?\d[\d.,]*(e[-+]?\d+)?|nan|inf) ?%?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.'\s]\d{3})+")  # 1,234 or 1.234
_THOUSANDS_AND_DECIMALS = re.compile(r"-?\d{1,3}([,.'\s])\d{3}(\1\d{3})*(?!\1)[.,]\d+")  # 1,234.5 or 1.234,5
_WRAPPED = re.compile(r"\b(?:(?:tf\.)?[tT]ensor|np\.\w+|[aA]rray)\(\[?([-+.\w]+)\]?(?:, *\w+=(?:[^(),]|\(\))*)*\)")


def without_wrappers(text: str) -> str:
    """tensor(0.98, device='cuda:0') and np.float64(0.98) are both 0.98."""
    return _WRAPPED.sub(r"\1", text) if "(" in text else text


@functools.lru_cache(4096)
def normalise(name: str) -> str:
    """'Train Acc (%)' and 'train/acc' are both 'train_acc'; so is 'trainAcc'."""
    return "_".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", "_", name).lower()))


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """By its looks, in any notation."""
    return bool(_NUMBER.fullmatch(cell))


def number(cell: str, *, thousands: bool = False) -> float:
    """A cell's value, NaN if empty. 1,000 is a thousand with `thousands`, and otherwise one."""
    text = without_wrappers(cell).strip().replace("\u2212", "-")
    if thousands and _THOUSANDS.fullmatch(text):
        return float(re.sub(r"\D", "", text))
    try:
        return float(text)
    except ValueError:
        if is_missing(text):
            return math.nan
    if text.endswith("%"):
        return number(text[:-1]) / 100
    if _THOUSANDS_AND_DECIMALS.fullmatch(text):
        text = re.sub(r"[,.'\s](?=\d{3}\D)", "", text)
    return float(text.replace(",", "."))


def marks_thousands(cells: Iterable[str], decimal: str) -> bool:
    """Whether 1.000 is a thousand in a column of counts. It is one beside 0.500, or where every cell has decimals."""
    given = {cell.strip() for cell in cells} - _MISSING
    with_point = [cell for cell in given if decimal in cell]
    if with_point and all(re.fullmatch(rf"\d+[{decimal}]\d+", cell) for cell in given):
        return False
    could_be_thousands = [bool(_THOUSANDS.fullmatch(cell)) for cell in with_point]
    return all(could_be_thousands) or not any(could_be_thousands)
