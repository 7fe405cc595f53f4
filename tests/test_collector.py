import gc
import weakref

import pytest

from skills_di._collector import collector_paused

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def restored():
    gc.unfreeze()
    yield
    gc.collect()
    gc.freeze()
    gc.enable()


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_it_was_even_if_the_import_fails(enabled):
    gc.enable() if enabled else gc.disable()
    with pytest.raises(ImportError), collector_paused():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled() is enabled


def test_what_a_program_froze_stays_frozen():
    gc.freeze()
    with collector_paused():
        pass
    assert gc.get_freeze_count() > 10_000


def test_garbage_is_still_freed():
    class Knot:
        pass

    with collector_paused():
        knot = Knot()
        knot.itself, reference = knot, weakref.ref(knot)
        del knot
    gc.collect()
    assert reference() is None
