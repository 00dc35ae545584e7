import faulthandler
import os

import pytest

SECONDS = 300


@pytest.fixture(autouse=True)
def never_hangs(pytestconfig):
    """Ends the run with every thread's stack. No signal can interrupt a blocked iterator."""
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        terminal = os.dup(2)
    faulthandler.dump_traceback_later(SECONDS, exit=True, file=terminal)
    yield
    faulthandler.cancel_dump_traceback_later()
    os.close(terminal)
