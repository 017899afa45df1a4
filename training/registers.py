"""Train the register weights on the bank: `make registers`. The same bank gives the same file."""

import argparse
import hashlib
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from benchmarks.timing import table
from benchmarks.voice_sets import equal_error_rate
from voicedrift.voice.features import units_of
from voicedrift.voice.registers.weights import PADDING, PATH, REGISTERS, STEP
from voicedrift.voice.sentences import SLOT_BITS, split_sentences

BANK = Path(__file__).with_name("bank")
UNMARKED = ["neutral", "warm", "blunt", "character"]
#: Registers with too few lines for weights of their own.
MERGED = {"endearment": "gushing"}
INVERSE_PENALTY = 20
#: A sign of a register should not be drowned by the plain words around it.
NEGATIVE_SHARE = 0.5
#: How much more a missed sentence of crisis help costs than a false one.
CRISIS_WEIGHT = 4


class Line(NamedTuple):
    register: str
    text: str
    language: str
    #: From 0 to 1, and the same for all the lines of a parallel item.
    lot: float


def read_bank():
    lines = []
    for path in sorted(BANK.glob("*.txt")):
        for item in path.read_text("utf-8").split("\n\n"):
            for line in item.strip().splitlines():
                register, text = line.split(": ", 1)
                lot = zlib.crc32((item if "parallel" in path.name else line).encode()) / 2**32
                lines.append(Line(MERGED.get(register, register), text, path.name[:2], lot))
    return lines


def bank_digest():
    return hashlib.sha256(repr(read_bank()).encode()).digest()


def matrix(lines):
    """A row for each line, as if it were one sentence."""
    found = split_sentences(units_of([line.text for line in lines]))
    rows, slots = found.owners(), found.slots
    values = (np.bincount(rows) + PADDING)[rows] ** -0.5
    # Slot 0 takes the runs that would reach into the next line.
    return sparse.csr_matrix((values * (slots > 0), (rows, slots)), (len(lines), 2**SLOT_BITS))


def fit(features, positive, positive_weight=1):
    """Logistic regression on features scaled by their log count ratios (Wang and Manning, 2012)."""
    used = np.unique(features.indices)
    features = features[:, used]
    counts = [
        np.asarray((features[side] > 0).sum(axis=0)).ravel() + 2 * side.mean()
        for side in (positive, ~positive)
    ]
    ratios = np.abs(np.log(counts[0] / counts[0].sum() / (counts[1] / counts[1].sum())))
    model = LogisticRegression(
        C=INVERSE_PENALTY,
        solver="liblinear",
        dual=True,
        class_weight={True: positive_weight, False: 1},
        max_iter=2000,
        tol=0.01,
        random_state=0,
    ).fit(features @ sparse.diags(ratios), positive)
    weights = np.zeros(2**SLOT_BITS)
    weights[used] = model.coef_[0] * ratios
    return weights, model.intercept_[0]


def train(lines):
    features, registers = matrix(lines), np.array([line.register for line in lines])
    columns = []
    for register in REGISTERS:
        # Rudeness has few words of its own, and needs every line that is not rude to find them.
        rows = np.isin(registers, [register, *UNMARKED]) | (register == "rude")
        weights, _ = fit(features[rows], registers[rows] == register)
        columns.append(np.where(weights < 0, NEGATIVE_SHARE * weights, weights))
    crisis, intercept = fit(features, registers == "crisis", CRISIS_WEIGHT)
    return {
        "registers": _in_steps(np.stack(columns, axis=1)),
        "crisis": _in_steps(crisis[:, None]),
        "crisis_intercept": np.array(intercept),
    }


def _in_steps(weights):
    return np.round(weights / STEP).clip(-127, 127).astype(np.int8)


def learning_curve(lines):
    """On a fifth of the bank that is held out, by the share of the rest that is trained on."""
    held = [line for line in lines if line.lot >= 0.8]
    features, registers = matrix(held), np.array([line.register for line in held])
    unmarked, rows = np.isin(registers, UNMARKED), []
    for share in (0.125, 0.25, 0.5, 1):
        taught = [line for line in lines if line.lot < 0.8 * share]
        scores = features @ train(taught)["registers"].astype(float)
        rates = [
            equal_error_rate(scores[unmarked, column], scores[registers == name, column])
            for column, name in enumerate(REGISTERS)
        ]
        rows.append([len(taught), *rates])
    headers = ["lines", *REGISTERS]
    table("Held-out sentences: EER of each register, in percent", headers, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curve", action="store_true", help="print the learning curve instead")
    if parser.parse_args().curve:
        learning_curve(read_bank())
    else:
        digest = np.frombuffer(bank_digest(), np.uint8)
        np.savez_compressed(PATH, bank=digest, **train(read_bank()))


if __name__ == "__main__":
    main()
