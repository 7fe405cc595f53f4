"""The shortcut of `with scope(...)` makes the scope that the general path would."""

import copy
import pickle
from contextlib import ExitStack
from contextvars import copy_context

from hypothesis import given
from hypothesis import strategies as st

from skills_di import IgnoreDepends, Implicit, Provider, inject, scope
from skills_di.injection.state import current_scope

user, role = Implicit[int]("user", default=-1, identity=True), Implicit[int]("role", default=-2)
provider = Provider()


def region():
    return -3


@inject
def wrapped():
    return -4


def read(a=IgnoreDepends(user), b=IgnoreDepends(role), c=IgnoreDepends(region), d=IgnoreDepends(wrapped)):
    return a, b, c, d


READERS = inject(read), inject(dependency_provider=provider)(read), inject(dependency_provider=Provider())(read)
BLOCKS = [
    lambda n: [user.bind(n)],
    lambda n: [role.bind(n), user.bind(n + 1), role.bind(n + 2)],
    lambda n: {region: lambda: n},
    lambda n: {region: lambda n=n: n, wrapped: lambda: n + 1},
    lambda n: {role: lambda: n},
    lambda n: {region: lambda below=IgnoreDepends(region): (n, below)},
    lambda n: {role: lambda below=IgnoreDepends(role): below + n},
    lambda n: [(provider, region, lambda: n)],
    lambda n: [user.bind(n), {region: lambda: n}],
    lambda n: [],
]


def seen_inside(blocks):
    seen = []
    with ExitStack() as stack:
        for block in blocks:
            stack.enter_context(scope(block))
            origins = [(key, entry.origin, entry.keeper) for key, entry in current_scope.get().entries.items()]
            seen.append(([reader() for reader in READERS], user.get(), role.get(), origins))
    return seen


@given(st.lists(st.tuples(st.sampled_from(BLOCKS), st.integers(0, 9)), max_size=5))
def test_the_shortcut_gives_what_the_general_path_does(choices):
    blocks = [make(number) for make, number in choices]
    # A tuple never takes the shortcut.
    assert seen_inside(blocks) == seen_inside([(block,) for block in blocks])


def test_a_block_is_not_changed_by_a_later_change_of_its_argument():
    mapping, bindings = {region: lambda: 1}, [user.bind(2)]
    first, second = scope(mapping), scope(bindings)
    mapping.clear()
    bindings.clear()
    with first, second:
        assert READERS[0]() == (2, -2, 1, -4)


def test_a_binding_can_be_copied_and_pickled():
    for copied in (copy.copy(user.bind(1)), copy.deepcopy(user.bind(1), {id(user): user})):
        with scope([copied]):
            assert READERS[0]() == (1, -2, -3, -4)
    assert repr(pickle.loads(pickle.dumps(Implicit("plain").bind(1)))) == "plain.bind(1)"


def test_jobs_that_each_start_the_next_inside_a_block_share_one_shape():
    def job(number):
        with scope([user.bind(number), role.bind(-number)]):
            assert READERS[0]() == (number, -number, -3, -4)
            return copy_context()

    contexts = [copy_context()]
    for number in range(5):
        contexts.append(contexts[-1].run(job, number))
    assert len({context[current_scope].shape for context in contexts[1:]}) == 1
