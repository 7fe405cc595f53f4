import gc
import weakref

import fast_depends
import pytest

from skills_di import Depends, IgnoreDepends, Implicit, Provider, Toolbox, inject, scope, view_action
from skills_di.errors import CastError, DeclarationError, UnboundError
from skills_di.injection.plans.compiler import _compile
from skills_di.injection.state import current_scope


def base():
    return "base"


def middle(value=Depends(base)):
    return value


def reader(provider=None):
    @inject(dependency_provider=provider)
    def read(value=Depends(middle)):
        return value

    return read


def test_a_providers_scope_reaches_its_own_functions_and_those_with_none():
    mine, other = Provider(), Provider()
    with mine.scope(base, lambda: "scoped"):
        assert [reader(p)() for p in (mine, None, other)] == ["scoped", "scoped", "base"]
        with scope([(other, base, lambda: "other")]):
            assert [reader(p)() for p in (mine, None, other)] == ["scoped", "other", "other"]


def test_process_wide_overrides_are_the_weakest_and_can_be_cleared():
    provider = Provider()
    read = reader(provider)
    assert read() == "base"
    provider.override(base, lambda: "default")
    assert (read(), reader()()) == ("default", "base")
    with scope({base: lambda beneath=Depends(base): f"scope over {beneath}"}):
        assert read() == "scope over default"
    provider.clear()
    assert read() == "base"


def test_a_replacement_gets_the_one_beneath_at_any_depth():
    with scope({base: lambda v=Depends(middle): v + "+1"}), scope({base: lambda v=Depends(base): v + "+2"}):
        assert reader()() == "base+1+2"


def test_an_injected_loader_is_overridden_by_either_of_its_forms():
    @inject
    def wrapped(value=Depends(base)):
        return value

    @inject
    def f(value=Depends(wrapped)):
        return value

    for key in (wrapped, wrapped.__wrapped__):
        with scope({key: lambda: "replaced"}):
            assert f() == "replaced"


def test_implicits_set_in_a_block_end_with_it():
    unit = Implicit[str]("unit")
    with scope([unit.bind("km")]):
        with scope([]):
            unit.set("miles")
            assert unit.get() == "miles"
        with scope({unit: lambda beneath=Depends(unit): beneath.upper()}):
            assert unit.get() == "KM"
        assert unit() == "km"
    with pytest.raises(UnboundError, match="unit"):
        unit.get()


def test_binding_validates_without_copying_or_showing_the_value():
    numbers, key = Implicit[list[int]]("numbers"), Implicit[int]("key", secret=True)
    given = [1]
    with scope([numbers.bind(given), key.bind("12345678")]):
        assert numbers.get() is given and key.get() == 12345678
    with pytest.raises(CastError, match="numbers"):
        numbers.bind(["x"])
    with pytest.raises(CastError) as caught:
        key.bind("hunter2")
    assert "hunter2" not in str(caught.value)
    assert "1234" not in repr(key.bind(12345678)) + repr(Implicit[str]("key", "1234", secret=True))


@pytest.mark.parametrize(
    ("scopes", "advice"),
    [({base: 42}, "lambda"), ({Implicit[int]("n"): 42}, r"n\.bind"), ([(base, middle)], "triple"), ("x", "mapping")],
)
def test_a_malformed_scope_says_what_to_write(scopes, advice):
    with pytest.raises(DeclarationError, match=advice):
        scope(scopes)


@pytest.mark.parametrize("with_dependencies", [False, True])
@pytest.mark.parametrize("stock", [False, True])
def test_fresh_replacements_neither_compile_nor_stay_in_memory(with_dependencies, stock):
    provider = Provider()

    def function(value=fast_depends.Depends(base)):
        return value

    read = (fast_depends.inject if stock else inject)(dependency_provider=provider)(function)

    def request(n):
        def fresh():
            return n

        with provider.scope(base, (lambda v=Depends(fresh): v) if with_dependencies else fresh):
            assert read() == n
        return weakref.ref(fresh)

    request(-1)
    compiled = _compile.cache_info().misses
    references = [request(n) for n in range(20)]
    gc.collect()
    assert _compile.cache_info().misses == compiled
    assert not any(reference() for reference in references)


def test_stock_inject_nests_and_wraps_under_our_provider():
    provider, unit = Provider(), Implicit[str]("unit", default="km")

    @fast_depends.inject(dependency_provider=provider)
    def read(value: str = fast_depends.Depends(middle), u: str = fast_depends.Depends(unit)):
        return value, u

    provider.override(base, lambda: "default")
    with provider.scope(base, lambda v=fast_depends.Depends(base): v + "+1"):
        with scope([{base: lambda: "inner"}, unit.bind("miles")]):
            assert read() == ("inner", "miles")
        assert read() == ("default+1", "km")
    provider.clear()
    assert read() == ("base", "km")


async def test_a_loader_under_stock_inject_is_reached_by_our_scopes():
    @fast_depends.inject
    def stock(value: str = fast_depends.Depends(base)):
        return value

    @view_action
    def tool(value: str = IgnoreDepends(stock)):
        return value

    assert (await Toolbox(tools=[tool], scopes={base: lambda: "ours"}).call("tool")).value == "ours"


def test_the_stock_provider_is_refused():
    with pytest.raises(DeclarationError, match=r"skills_di\.Provider"):
        inject(dependency_provider=fast_depends.Provider())


def test_a_fresh_replacement_with_lasting_dependencies_shares_its_plan_and_not_its_values():
    read, shapes, references = reader(), set(), []
    for n in range(5):
        with scope({base: (fresh := lambda beneath=Depends(base), n=n: f"{beneath} {n}")}):
            assert read() == f"base {n}"
            shapes.add(current_scope.get().shape)
        references.append(weakref.ref(fresh))
    del fresh
    assert len(shapes) == 1 and not any(reference() for reference in references)


def test_a_mutable_default_is_not_shared():
    seen = Implicit[list[int]]("seen", default=[])
    inject(lambda value=Depends(seen): value.append(1))()
    seen.get().append(2)
    assert seen.get() == []
