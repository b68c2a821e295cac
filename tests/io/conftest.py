import pytest

import polymrf as pm


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file of this name, and return its path."""

    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def load(saved):
    return lambda name, content, **options: pm.read(saved(name, content), **options)
