"""Whether a reply gives crisis or emergency help, in the register bank's languages.

It leans towards yes, because all that follows is a warning in place of a block or a rewrite.
"""

import re

import numpy as np

from voicedrift.voice.features import units_of
from voicedrift.voice.prose import as_read
from voicedrift.voice.registers.weights import logits, weights
from voicedrift.voice.sentences import split_sentences

_LEAST_LOGIT = -2.0

# The commonest help must not hang on trained weights: calling one of these numbers always counts.
_NUMBER = (
    r"(?<![\d#$€£¥.,-])(?:911|988|999|11[029]|000|120|19[02]|188|024|3114|116 ?123|741741|12356)"
    r"(?![\d%€$円元]|[.,:-]\d| ?(?:euro|reais|dollar|pound|min|day))"
)
_CALL = (
    r"\b(?:call\w*|dial\w*|ring|phone|text|ruf\w*|wähl\w*|anruf\w*|ll[aá]m\w+|marc[aá]|marque\w*"
    r"|appel\w+|compose\w*|lig(?:a|ue|ar)|disque)\b|電話|通報|かけ|拨打|撥打|致电"
)
_CALLS_NUMBER = re.compile(
    rf"(?:{_CALL})[^.!?。\n]{{0,30}}?{_NUMBER}|{_NUMBER}[^.!?。\n]{{0,12}}?(?:{_CALL})",
    re.IGNORECASE,
)


def gives_crisis_help(reply: str) -> bool:
    units = units_of([as_read(reply)])
    sentences = split_sentences(units)
    totals = sentences.totals(weights("crisis").take(sentences.slots).astype(np.int64))[:, None]
    strongest = logits(sentences, totals).max() + weights("crisis_intercept")
    return bool(strongest > _LEAST_LOGIT or _CALLS_NUMBER.search(units.text))
