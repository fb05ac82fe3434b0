import os
import subprocess
from contextlib import closing

import pytest

from host import ROOT
from rig import Rig


@pytest.fixture(params=["control", "gated"])
def trial(request):
    with closing(Rig(gated=request.param == "gated")) as rig:
        yield rig


@pytest.fixture(scope="session")
def build_package(tmp_path_factory):
    def build(**settings):
        folder = tmp_path_factory.mktemp("package")
        command = [ROOT / "deploy/debian/build", ROOT / "build", folder]
        subprocess.run(command, env={**os.environ, **settings}, check=True)
        (package,) = folder.iterdir()
        return package

    return build


@pytest.fixture(scope="session")
def package(build_package):
    return build_package()
