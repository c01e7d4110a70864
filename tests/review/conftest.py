import pytest

from tests.review.cohorts import Folders


@pytest.fixture
def cohort(tmp_path):
    return Folders(tmp_path)
