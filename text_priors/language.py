"""Tells a report in another language, whose negations the rules would miss, from an English one."""

import re
import unicodedata
from itertools import pairwise

from text_priors.terms import word_set
from text_priors.words import WORD, kind_of

# Words that no other language shares.
_ENGLISH = word_set("""
    the of with without and is are there not seen left right mass enhancing enhancement shift brain findings history
    this
""")
# Negations, sides and other common words of the reports in the main languages that use Latin letters.
_NEGATION = re.compile(
    r"kein\w*|ohne|nicht|pas|sans|aucune?|sin|ausencia|sem|não|nao|ausência|senza|nessun\w*|assenza|geen|zonder|niet"
    r"|ingen|inga|inget|utan|uden|uten|ikke|bez|brak|nie|fără|fara|nincs|yok\w*|izlenme\w+|tidak|tanpa|không"
)
_FOREIGN = re.compile(
    r"und|mit|im|eine?[rnms]?|links|rechts|link[e]\w?|recht[e]\w?|befund|raumforderung|nekro\w+|ödem\w*|avec|dans|une|est"
    r"|gauche|droite?|lésion|nécrose|con|una|hay|izquierd[oa]|derech[oa]|lesión|masa|lóbulo|realce|com|uma|esquerd[oa]"
    r"|direit[oa]|lesão|nel|nella|sinistr[oa]|destr[oa]|lesione|massa|necrosi|het|een|met|och|og|vänster|höger|venstre"
    r"|lew\w{1,3}|praw\w{1,3}|sağ|kitle|kiri|kanan|dengan|observa|evidencia|osserva\w*|evidenzia\w*"
    r"|(?:front|pariet|tempor|occipit)al(?:e|er|es)"
)


def is_english(report: str) -> bool:
    """Foreign names and addresses do not count against a report, and text too short to tell passes."""
    words = WORD.findall(report)
    unknown = [word for word in words if not kind_of(word)]
    if not unknown:
        return True
    negations = {word for word in unknown if _NEGATION.fullmatch(word.lower())}
    if any(word in negations and after.islower() and kind_of(after) == "finding" for word, after in pairwise(words)):
        return False  # "sin edema", also in a report that is otherwise English
    english = sum(word.lower() in _ENGLISH for word in words)
    foreign = sum(word in negations or bool(_FOREIGN.fullmatch(word.lower())) for word in unknown)
    other_script = sum(len(word) for word in unknown if not unicodedata.name(word[0], "").startswith("LATIN"))
    # A name in another script has few letters beside the report's own.
    if foreign > english or other_script > max(3, sum(map(len, words)) - sum(map(len, unknown))):
        return False
    return english > 0 or sum(word.islower() and len(word) > 3 for word in unknown) < max(4, len(words) / 2)
