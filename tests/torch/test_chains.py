"""Random chains of everyday operations, exactly as in eager.

To repeat one seed: STEPPE_TEST_FIRST_SEED=17 STEPPE_TEST_SEEDS=1 pytest tests/torch/test_chains.py
"""

import pytest
import torch
import torch.nn.functional as F

from against_eager import compiled
from everyday_chains import Dialect, random_chain, seeds


class TorchDialect(Dialect):
    def real(self, x):
        return x.float()

    def whole(self, x):
        return x.long()

    def sort(self, x, axis):
        return x.sort(axis).values

    def argsort(self, x, axis):
        return x.argsort(dim=axis, stable=True)

    def largest(self, x, count):
        return x.topk(count).values

    def median(self, x, axis):
        return x.median(axis).values

    def running_maximum(self, x, axis):
        return x.cummax(axis).values

    def take(self, x, index, axis):
        return x.index_select(axis, index)

    def take_along(self, x, index, axis):
        return x.gather(axis, index)

    def repeat(self, x, count, axis):
        return x.repeat_interleave(count, axis)

    def pad(self, x, before, after):
        return F.pad(x, (before, after))

    def assign(self, x, where, values):
        x = x.clone()
        x[where] = values
        return x

    def add_rows(self, count, rows, values):
        return values.new_zeros(count, *values.shape[1:]).index_add(0, rows, values)


@pytest.mark.parametrize("seed", seeds(12))
def test_a_random_chain(seed):
    chain = random_chain(seed)
    function, arguments = chain.function(TorchDialect(torch)), [torch.from_numpy(x) for x in chain.arguments]
    exactly = {"rtol": 0, "atol": 0, "msg": lambda details: f"{details}\n{chain}"}
    want = function(*arguments)
    torch.testing.assert_close(want, [torch.from_numpy(x.copy()) for x in chain.results], **exactly)
    torch.testing.assert_close(compiled(function)(*arguments), want, **exactly)
