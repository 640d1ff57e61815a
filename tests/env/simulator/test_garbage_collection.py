import gc

import pytest

from gfnoma_env.simulator.jit.garbage_collection import disable_garbage_collection


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_collector_is_restored_even_after_an_interrupt(is_enabled, request):
    request.addfinalizer(gc.enable)
    (gc.enable if is_enabled else gc.disable)()
    inside = []

    @disable_garbage_collection()
    def raise_interrupt():
        inside.append(gc.isenabled())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        raise_interrupt()
    assert (inside, gc.isenabled()) == ([False], is_enabled)
