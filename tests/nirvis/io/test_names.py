from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from nirvis.io.names import sanitize_name


@given(st.text())
def test_any_text_gives_one_portable_path_component(text):
    name = sanitize_name(text)
    assert Path(name).parts == (name,)
    assert name[0] not in ".-"
    assert len(name.encode()) < 140
    assert not set(name) & set('\\/:*?"<>| \0\n')
