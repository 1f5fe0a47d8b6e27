import json
import threading
import time

import pytest

import backplane as bp


@bp.scope("layer")
def layer(device="reference"):
    return bp.conv(bp.ones((1, 1, 4), device=device), bp.ones((1, 1, 2), device=device))


def test_it_counts_the_kernels_and_scopes_of_its_block_alone():
    layer()
    with bp.Profiler() as profiler, bp.scope("model"):
        for _ in range(3):
            layer()
        time.sleep(0.01)
    layer()
    (model,) = profiler.profile.scopes
    assert [(each.name, each.count) for each in model.children] == [("layer", 3)]
    assert model.self_seconds >= 0.01
    (kernel,) = profiler.profile.kernels
    assert (kernel.device, kernel.name.partition(":")[0], kernel.count) == ("reference", "conv", 3)
    assert "\n  layer" in str(profiler.profile)


def test_a_trace_has_each_launch_of_a_queue_on_the_monotonic_clock(opaque, tmp_path):
    before = time.monotonic()
    with bp.Profiler(trace=True) as profiler:
        layer(opaque)
        layer(opaque)
    assert [before < each.begin_seconds < time.monotonic() for each in profiler.profile.launches] == [
        True
    ] * 2
    profiler.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event.get("name") == "layer" for event in events) == 2


def test_a_counter_is_given_or_explained():
    with bp.Profiler(metrics="page-faults") as profiler:
        layer()
    found = profiler.profile
    assert "page-faults" in found.kernels[0].metrics or "perf_event" in " ".join(found.notes)


def test_an_exception_ends_the_scopes_and_the_profile():
    with pytest.raises(KeyError), bp.Profiler(), bp.scope("doomed"):
        raise KeyError
    with bp.Profiler() as profiler, bp.scope("next"):
        pass
    assert [each.name for each in profiler.profile.scopes] == ["next"]


def test_misuse_is_refused():
    with bp.Profiler() as profiler, pytest.raises(bp.InvalidInput, match="do not nest"), bp.Profiler():
        pass
    with pytest.raises(bp.InvalidInput, match="trace=True"):
        profiler.save_trace("trace.json")


def test_a_scope_cannot_end_on_another_thread():
    scope = bp.scope("adrift")
    thread = threading.Thread(target=scope.__enter__)
    thread.start()
    thread.join()
    with pytest.raises(bp.InvalidInput, match="thread that began it"):
        scope.__exit__()
