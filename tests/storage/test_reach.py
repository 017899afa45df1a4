from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import literal, select

from voicedrift.models.database import reading
from voicedrift.models.reach import EVERY_PERSONA, Reach

NAMES = st.text("aA%_\\é🌱*", min_size=1, max_size=3)
PATTERNS = st.from_regex(r"[aA%_\\é🌱]{1,2}\*?|\*", fullmatch=True)
REACHES = st.lists(PATTERNS, max_size=3).map(tuple).map(Reach)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(reach=REACHES, name=NAMES)
def test_the_database_and_python_agree_on_what_a_key_reaches(db, reach, name):
    with reading() as session:
        assert bool(session.scalar(select(1).where(reach.covers(literal(name))))) == (name in reach)


@settings(max_examples=500)
@given(wider=REACHES, narrower=REACHES, name=NAMES)
def test_a_reach_includes_another_only_if_it_has_all_its_personas(wider, narrower, name):
    assert wider.includes(wider) and EVERY_PERSONA.includes(wider)
    assert not (wider.includes(narrower) and name in narrower and name not in wider)
