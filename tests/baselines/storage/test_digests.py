"""Digests of callables change with behaviour, and with nothing else."""

import os
import subprocess
import sys
import types

import pytest

from gfnoma_baselines.storage import digests

PRELUDE = "import functools, threading, numba, numpy as np, torch\n"
TEMPLATES = {
    "constant": "f = lambda x: x + VALUE",
    "default": "def f(x, k=VALUE): return x + k",
    "keyword default": "def f(x, *, k=VALUE): return x + k",
    "closure": "f = (lambda k: lambda x: x + k)(VALUE)",
    "partial": "f = functools.partial(np.add, VALUE)",
    "global": "K = {'a', 'b', VALUE}\nf = lambda x: [x in K for _ in x]",
    "helper": "def g(x): return g(x - VALUE)\nf = lambda x: g(x)",
    "array": "K = np.zeros(5000); K[2500] = VALUE\nf = lambda x: K[x]",
    "generator": "K = np.random.default_rng(VALUE)\nf = lambda: K.random()",
    "instance": "class F:\n def __call__(s): return s.k\nf = F(); f.k = [VALUE, threading.Lock()]",
    "method": "class F:\n def g(s): return s.h\n h = property(lambda s: VALUE)\nf = F().g",
    "numba": "f = numba.njit(lambda x: x + VALUE)",
    "cache": "f = functools.cache(lambda x: x + VALUE)",
    "wrapper": "class W:\n def __call__(s): return s.k\n"
    "f = functools.update_wrapper(W(), abs); f.k = VALUE",
    "network": "f = torch.nn.Linear(1, 1, bias=False); f.weight.data.fill_(VALUE)",
}


def compute_source_digest(source):
    namespace = {"__name__": "user_module"}
    exec(PRELUDE + source, namespace)
    return digests.compute_callable_digest(namespace["f"])


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_digest_depends_on_values_and_not_on_line_numbers(template):
    digest = compute_source_digest(template.replace("VALUE", "1"))
    assert digest == compute_source_digest("\n# comment\n" + template.replace("VALUE", "1"))
    assert digest != compute_source_digest(template.replace("VALUE", "2"))


def test_digest_covers_attributes_of_user_modules():
    module = types.ModuleType("user_constants")
    function = eval("lambda: module.GAIN", {"module": module})
    module.GAIN = 1
    digest = digests.compute_callable_digest(function)
    module.GAIN = 2
    assert digest != digests.compute_callable_digest(function)


def test_digest_is_equal_in_another_process():
    source = "\n".join(TEMPLATES[name] for name in ("global", "instance")).replace("VALUE", "1")
    source += "\nf = functools.partial(f, K, np.arange(3), lambda x: x in {'c', 'd', 'e'})"
    program = (
        f"import functools, runpy, threading, numpy as np\n{source}\n"
        f"print(runpy.run_path({digests.__file__!r})['compute_callable_digest'](f))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == compute_source_digest(source)
