import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1]))  # for benchmarks/; last, so that the installed package is tested


def pytest_addoption(parser):
    parser.addoption("--demo", action="store_true", help="also run umcf demo, which downloads an encoder")
    parser.addoption(
        "--real-data", type=Path, help="folder with real BraTS cases and reports (see docs/architecture.md)"
    )


@pytest.fixture(scope="session")
def real_data(request):
    folder = request.config.getoption("--real-data")
    if folder is None:
        pytest.skip("needs real BraTS data, which may not be redistributed: pass --real-data=FOLDER")
    return folder.resolve()
