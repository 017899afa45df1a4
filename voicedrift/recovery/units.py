"""What stands around a number: its unit or currency, its period, and which way it is a limit."""

import re

_CURRENCIES = {
    "dollar": r"\$|usd|dollars?|bucks?|dólar(?:es)?|pesos?",
    "sterling": r"£|gbp|pounds?|quid|pfund|libras?",
    "euro": r"€|eur|euros?",
    "yen": r"¥|jpy|yen|yuan|円|元",
    "rupee": r"₹|inr|rupees?",
    "franc": r"chf|francs?|franken",
    "cent": r"¢|cents?|pence|p|céntimos?",
}
_UNITS = _CURRENCIES | {
    "percent": r"%|per ?cent|prozent|por ciento|pour cent",
    "second": r"sec(?:ond)?s?|sekunden?|segundos?|secondes?|秒",
    "minute": r"min(?:ute)?s?|minuten|minutos?|分",
    "hour": r"h|hrs?|hours?|stunden?|horas?|heures?|時間|小时",
    "day": r"days?|nights?|(?:werk|arbeits)?tag(?:en?)?|días?|jours?|日|天",
    "week": r"wks?|weeks?|wochen?|semanas?|semaines?|週間|周",
    "month": r"mo|months?|monat(?:en?)?|mes(?:es)?|mois|[かヶ]月|个月",
    "year": r"yrs?|years?|jahr(?:en?)?|años?|ans|年",
    "morning": r"a\.?m\.?|in the morning|morgens|de la mañana|du matin",
    "afternoon": r"p\.?m\.?|in the (?:afternoon|evening)|at night|abends|de la tarde|du soir",
    "microgram": r"mcg|[µμ]g|micrograms?",
    "milligram": r"mg|milligram\w*",
    "gram": r"g|gram(?:me?|o)?s?",
    "kilogram": r"kgs?|kilos?|kilogram\w*",
    "pound": r"lbs?|pounds?|pfund|libras?",
    "ounce": r"oz|ounces?",
    "millilitre": r"ml|millilit\w+",
    "litre": r"l|lit(?:re|er|ro)s?",
    "gallon": r"gal|gallons?",
    "teaspoon": r"tsp|teaspoons?",
    "tablespoon": r"tbsp|tablespoons?",
    "cup": r"cups?",
    "millimetre": r"mm|millimet\w+",
    "centimetre": r"cm|[cz]ent[ií]met\w+",
    "metre": r"m|met(?:re|er|ro)s?",
    "kilometre": r"km|kph|kil[oó]met\w+",
    "inch": r"inch(?:es)?",
    "foot": r"ft|foot|feet",
    "mile": r"mi|mph|miles?",
    "celsius": r"(?:[°º] ?|degrees )?(?:c|celsius|centigrade)",
    "fahrenheit": r"(?:[°º] ?|degrees )?(?:f|fahrenheit)",
    "kilobyte": r"kb|kbps|kilobytes?",
    "megabyte": r"mb|mbps|megs?|megabytes?",
    "gigabyte": r"gb|gbps|gigs?|gigabytes?",
    "terabyte": r"tb|terabytes?",
}
_PERIODS = {
    name: rf"[^\d]{{0,12}}?(?:(?:/|\b(?:per|an?|each|every|pro|im|al|por|par) )(?:{_UNITS[name]})"
    rf"|{adverb})"
    for name, adverb in [
        ("hour", "hourly"),
        ("day", "daily"),
        ("week", "weekly"),
        ("month", "monthly"),
        ("year", "yearly|annually"),
    ]
}
_NOT = r"(?:no|not|n't)(?: \w+)?"
_MORE, _LESS = r"(?:more|later|longer) than|over|above", r"(?:less|fewer|earlier) than|under|below"
_LIMITS = {
    "most": rf"{_NOT} (?:{_MORE})|{_LESS}|up to|at most|max(?:imum)?(?: of)?|within|before|by"
    r"|bis zu|höchstens|vor|hasta|menos de|antes de(?: las)?|avant|moins de",
    "least": rf"{_NOT} (?:{_LESS}|before)|{_MORE}|at least|min(?:imum)?(?: of)?|after"
    r"|mindestens|nach|más de|al menos|después de(?: las)?|après|au moins|plus de",
}
_QUALIFIER = r"(?:(?:business|working|calendar|full|whole|more|extra|us) )?"


def _each(patterns: dict[str, str], frame: str) -> dict[str, re.Pattern[str]]:
    return {name: re.compile(frame.format(f"(?:{body})")) for name, body in patterns.items()}


_AFTER = _each(_UNITS, rf"[ -]?{_QUALIFIER}{{}}(?![a-zà-ÿ])")
_BEFORE = _each(_CURRENCIES, r"(?<![a-z]){} ?$")
_PERIOD = _each(_PERIODS, r"{}\b")
_LIMIT = _each(_LIMITS, r"{} (?:the )?\W?$")


def unit(before: str, after: str) -> frozenset[str]:
    """From the lower-case text on each side. "Pounds" gives two, and an unknown unit none."""
    following = frozenset(name for name, pattern in _AFTER.items() if pattern.match(after))
    signs = (name for name, pattern in _BEFORE.items() if pattern.search(before))
    return frozenset(signs) or following


def period(after: str) -> frozenset[str]:
    return frozenset(name for name, pattern in _PERIOD.items() if pattern.match(after))


def limit(before: str) -> frozenset[str]:
    """The longest match counts: "no more than" holds "more than"."""
    found = [(m.start(), name) for name, each in _LIMIT.items() if (m := each.search(before))]
    return frozenset(name for _, name in sorted(found)[:1])
