"""Ways for a value to slip out of the interpreter's sight. Each gradient must be right, or refused."""

import contextlib
import decimal
import functools
import io
import os
import pickle
import queue
import sqlite3
import threading
import time

import numpy as np
import pytest

import ast2grad as ag
from tests.harness import check, define

pytestmark = pytest.mark.slow

X = np.array([0.7, 0.3, 1.1])


def right_or_refused(function, *args, **options):
    for forward in (False, True):
        with contextlib.suppress(ag.Ast2GradError):
            check(function, *args, order=1, forward=forward, **options)


class Lazy:
    def __init__(self, v):
        self.v, self._square = v, None

    @property
    def square(self):
        if self._square is None:
            self._square = self.v * self.v
        return self._square

    @functools.cached_property
    def cube(self):
        return self.v**3

    def __lt__(self, other):
        return self.square < other.square

    def __repr__(self):
        return f"Lazy({self.cube})"

    def __bool__(self):
        return bool(self.square)


class Convertible:
    def __init__(self, v):
        self.v = v

    def __float__(self):
        return float(self.v * 2)

    def __array__(self, dtype=None, copy=None):
        return np.array([self.v * 2])


class Metres(float):
    pass


class Doubling(float):
    def __float__(self):
        return 2 * self.real


class Tagged(np.ndarray):
    pass


RECORD = np.dtype([("a", float), ("n", int), ("b", float)])

MODULES = "array collections concurrent.futures csv ctypes decimal fractions heapq io json logging math os "
MODULES += "pickle shelve sqlite3 struct subprocess sys threading types weakref"
NAMES = {name.partition(".")[0]: __import__(name) for name in MODULES.split()}
NAMES |= {"RECORD": RECORD, **{cls.__name__: cls for cls in (Lazy, Convertible, Metres, Doubling, Tagged)}}

# Each is the body of a function of `x`, which leaves something in `y`.
BODIES = """
y = float(str(x[0]))
y = float(f"{x[0]}")
y = float(f"{x[0]}{f'{0}'}")
y = float("%r" % float(x[0]))
y = float("{}".format(x[0]).strip())
y = float(" ".join([str(v) for v in x]).split()[1])
y = float("".join(c for c in str(x[0] + 1e-9)))
y = float.fromhex(float(x[0]).hex())
y = json.loads(json.dumps(x.tolist()))[0]
y = np.array(x.astype(str), float)
f = io.StringIO(); print(x[0], file=f); y = float(f.getvalue())
f = io.StringIO(); f.write(str(x[0])); y = float(f.getvalue())
f = io.StringIO(); np.savetxt(f, x); f.seek(0); y = np.loadtxt(f)
f = io.BytesIO(); np.save(f, x); f.seek(0); y = np.load(f)
np.save(path, x); y = np.load(path + ".npy")
np.savez(path, x=x); z = np.load(path + ".npz"); y = z["x"]; z.close()
np.savetxt(path, x); y = np.loadtxt(path)
x.tofile(path); y = np.fromfile(path)
f = open(path, "w"); f.write(f"{x[0]}"); f.close(); f = open(path); y = float(f.read()); f.close()
f = open(path, "w"); print(x[0], file=f); f.close(); y = np.loadtxt(path)
f = open(path, "wb"); pickle.dump(x, f); f.close(); f = open(path, "rb"); y = pickle.load(f); f.close()
m = np.memmap(path, float, "w+", shape=3); m[:] = x; m.flush(); y = np.fromfile(path)
y = pickle.loads(pickle.dumps([x[0], x]))[1]
s = shelve.open(path); s["a"] = x; s.close(); s = shelve.open(path); y = s["a"]; s.close()
f = io.StringIO(); csv.writer(f).writerow(x.tolist()); y = float(f.getvalue().split(",")[0])
f = io.StringIO(); g = logging.Logger(""); g.addHandler(logging.StreamHandler(f)); g.error(x[0]); y = eval(f.getvalue())
r, w = os.pipe(); os.write(w, x.tobytes()); y = np.frombuffer(os.read(r, 24)); os.close(r); os.close(w)
y = float(subprocess.check_output(["echo", str(x[0])]))
np.savetxt(path, x); subprocess.run(["cp", path, path + "2"]); y = np.loadtxt(path + "2")
np.savetxt(path, x); os.replace(path, path + "2"); y = np.loadtxt(path + "2")
y = eval(f"{x[0]} * 2")
y = (lambda text, k: k * float(text))(str(x[0]), x[1])
y = float(fractions.Fraction(str(x[0])))
y = struct.unpack("d", int.from_bytes(struct.pack("d", x[0])).to_bytes(8))[0]
y = struct.unpack("d", struct.pack("q", *struct.unpack("q", struct.pack("d", x[0]))))[0]
y = np.frombuffer(x.tobytes(), np.uint8).view(float)
y = types.MappingProxyType(collections.defaultdict(lambda: 2 * x[0]))[0]
y = sys._getframe().f_locals["x"] * 2
y = x * 1; y.resize(4, refcheck=False)
y = struct.unpack("d", struct.pack("d", x[0]))[0]
y = np.frombuffer(x.tobytes())
y = np.frombuffer(bytes(list(x.tobytes())))
y = x.view(np.int64).view(float)
y = np.frombuffer(x)
y = np.ndarray(3, float, x)
y = np.from_dlpack(x)
y = memoryview(x)[0]
y = x.data.tolist()
a = np.zeros(3); m = memoryview(a); a[:] = x; y = m[1]
a = x * 1; m = memoryview(a); y = a * a; m[0] = 5.0; y = y * a
a = np.ones(3); m = memoryview(a); y = a * x; m[0] = 5.0
b = bytearray(np.ones(3).tobytes()); y = np.frombuffer(b) * x; b[:8] = bytes(8)
b = array.array("d", [1, 1, 1]); np.frombuffer(b)[:] = x; y = b[0]
b = array.array("d", [1, 1, 1]); p, q = np.frombuffer(b), np.frombuffer(b); p[:] = x; y = q
b = array.array("d", [0]); b[0] = x[0]; y = b[0]
b = array.array("d"); b.extend(x); y = sum(b)
y = ctypes.c_double(x[0]).value
c = ctypes.c_double(); c.value = x[0]; y = c.value
y = ctypes.c_double.from_address(x.ctypes.data).value
y = np.ctypeslib.as_ctypes(x)[0]
a = np.ones(3); y = a * x; ctypes.memset(a.ctypes.data, 0, 8)
y = float(fractions.Fraction(x[0]) * 2)
y = float(decimal.Decimal(x[0]) * 2)
y = math.ldexp(*math.frexp(x[0]))
y = Metres(x[0]) * 2
y = math.sin(Doubling(x[0]))
y = np.array([Doubling(x[0])]) * float(Doubling(x[1]))
y = float(Convertible(x[0])) + math.sin(Convertible(x[1]))
y = np.sin(Convertible(x[0]))
y = np.zeros(2); y[0] = Convertible(x[0]).__float__()
y = np.ones(1) * Convertible(x[0])
y = np.concatenate([Convertible(x[0]), x])
a = Lazy(x[0]); print(a); y = a.cube
a = Lazy(x[0]); s = f"{a}"; y = a.cube
a = Lazy(x[0]); y = a.square if a else 0.0
y = sorted(map(Lazy, x))[0].square
h = list(map(Lazy, x)); heapq.heapify(h); y = h[0].square
y = np.array(list(x), object).sum()
y = (x.astype(object) * 2)[0]
a = np.empty(3, object); a[:] = x; y = a[0]
a = np.empty(3, object); a[0] = x[0]; a[1:] = 1.0; a *= 2; y = a[0]
a = np.empty(2, object); a[0] = x; a[1] = 2 * x; y = a[0] * a[1]
a = np.empty(1, object); a[0] = x[0]; y = a.astype(float)
a = np.empty(1, object); a[0] = x[0]; y = np.zeros(1); y[:] = a
a = np.zeros(3, RECORD); a["a"] = x; a["b"][1] = x[0]; y = a["a"] * a["b"]
a = np.zeros(3, RECORD); a["a"] = x; y = a[0]["a"]
a = np.zeros(3, RECORD); a[0]["a"] = x[0]; y = a["a"]
a = np.zeros(3, RECORD); r = a[0]; a["a"] = x; y = r["a"] + r[0]
a = np.zeros(3, RECORD); a[0] = (x[0], 1, x[1]); y = a["b"]
a = np.zeros(3, RECORD); a["a"] = x; a[0] = (1.0, 1, 1.0); y = a["a"]
a = np.zeros(3, RECORD); a["a"] = x; y = a.copy()["a"]
a = np.zeros(3, RECORD); a["a"] = x; a.sort(order="a"); y = a["a"] * [1, 2, 3]
a = np.zeros(3, RECORD); a["a"] = x; y = a.tolist()[0][0]
y = np.rec.fromarrays([x, x], names="a,b").a
y = np.asarray(x.view(Tagged) * 2)
a = np.zeros(3).view(Tagged); a[:] = x; a += x; y = np.asarray(a)
a = np.ones(3).view(Tagged); y = np.asarray(a) * x; a += 1
y = np.asarray(np.matrix(x) * np.matrix(x).T)
y = np.ma.masked_greater(x, 1.0).mean()
y = np.ma.array(x * x, mask=[0, 1, 0]).filled(x[0])
y = [float(v) for v in np.nditer(x)]
y = [v for _, v in np.ndenumerate(x)]
y = [p * q for p, q in np.broadcast(x, x)]
y = np.array(x.flat) + list(x.flat) + x.flat[1]
y = np.frompyfunc(math.sin, 1, 1)(x).astype(float)
a = Lazy(x[0]); y = weakref.proxy(a).square + weakref.ref(a)().cube
a = x * 1; y = weakref.proxy(a) * 2
y = [1.0, 2.0, 3.0]; y += x; y = y * np.arange(len(y))
a = np.zeros(3, RECORD); a["a"] = x; r = a[0]; y = r.item()[0] + tuple(a[1])[0] + a[1:][0][0]
a = np.zeros(3, RECORD); a["a"] = x; a[1] = a[0]; y = a["a"]
a = np.zeros(3, RECORD); a["a"] = x; r = a[0].copy(); y = r["a"]
y = eval("a * 2", {"a": x})
y = sum(set().union([1.0], x)) + sum(dict.fromkeys(x))
y = [0.0]; y.__setitem__(slice(None), x)
y = sum(ag.stop_gradient({x[0]}) and [0.0]) + x
y = list(concurrent.futures.ThreadPoolExecutor(1).map(lambda k: k * x[0], [1, 2]))
y = []; t = threading.Thread(target=lambda: y.append(2 * x[0])); t.start(); t.join()
a = np.ones(3); y = a * x; t = threading.Thread(target=a.fill, args=(2.0,)); t.start(); t.join()
a = np.arange(3.0); y = a * x; np.random.default_rng(3).shuffle(a)
a = np.arange(3.0); y = a * x; np.random.default_rng(3).random(out=a)
a = np.arange(3.0); y = a * x; np.random.RandomState(3).shuffle(a)
a = np.array([3.0, 1, 2]); y = a * x; np.median(a, overwrite_input=True)
a = np.array([3.0, 1, 2]); y = a * x; a.partition(1)
a = np.array([3.0, 1, 2]); y = a * x; a.byteswap(True)
a = np.array([3.0, 1, 2]); y = a * x; a.flat = 0
a = np.array([3.0, 1, 2]); y = a * x; a.setfield(0, float)
a = np.array([3.0, 1, 2]); y = a * x; np.floor(a / 2, a)
a = np.array([3.0, 1, 2]); y = a * x; np.put(a, 0, 9); np.modf(a / 7, a, a)
a = np.array([3.0, 1, 2]); y = a * x; a.shape = (3, 1)
a = np.array([3.0, 1, 2]); y = a * x; io.BytesIO(bytes(8)).readinto(a)
a = np.array([np.inf, 1, 2]); y = x / a; np.nan_to_num(a, copy=False, posinf=1)
a = [3.0, 1.0, 2.0]; y = x * a; a[0] = 0.0
m = x > 0.5; y = np.where(m, x, 0) + np.sum(x[m]) + np.sum(x, where=m); m[:] = False
i = np.array([0, 0, 2]); y = x[i] * np.take(x, i); i += 1
i = np.array(1); y = x[i] * x[i:]; i -= 1
y = x * 1; y.byteswap(True); y.byteswap(True)
y = x * 1; np.random.default_rng(3).shuffle(y); y = y * [1, 2, 3]
y = x * 1; y.shape = (3, 1); y = y * x
y = x * 1; np.floor(y, out=y); y = y * x
y = np.exp(x); z = y * 1; y[:] = 0; y = z
a = float(x[0]); y = [+a * a, a.real, a * 1, max(a, a), math.copysign(a, 1), abs(a), a % math.inf]
a = x[0]; y = [np.float64(a) * a, a[()], np.squeeze(a), a.T, a.conj(), np.sum(a), a.astype(float), a.copy()]
""".strip().splitlines()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("body", BODIES)
def test_value_that_may_escape(body, tmp_path):
    text = f"def f(x):\n    {body}\n    return np.sum(np.sin(y)) + x[2]\n"
    right_or_refused(define(text, **NAMES, path=str(tmp_path / "values")), X)


def test_failed_write_leaves_derivatives_alone():
    def f(x):
        y = x * x
        y.flags.writeable = False
        with contextlib.suppress(ValueError):
            y[0] = x[1]
        z = x * x
        with contextlib.suppress(IndexError):
            z[[0, 7]] = x[1]
        return y @ z

    check(f, X)


def test_generator_made_outside_the_transform():
    def doubler():
        value = 0.0
        while True:
            value = 2 * (yield value)

    next(generator := doubler())
    with pytest.raises(ag.NoRuleError, match="generator made outside"):
        ag.grad(lambda x: generator.send(x) + x)(1.0)


@pytest.mark.parametrize("wrap", [iter, lambda batches: map(np.asarray, batches)])
def test_loader_that_refills_one_buffer(wrap):
    def batches():
        buffer = np.zeros(3)
        for k in (1.0, 2.0):
            buffer[:] = k
            yield buffer

    gradient = ag.grad(lambda x, data: sum(x @ batch for _, batch in data))(X, enumerate(wrap(batches())))
    np.testing.assert_allclose(gradient, 3)


def test_generator_left_by_an_earlier_call():
    def doubler():
        value = 0.0
        while True:
            value = 2 * (yield value)

    def f(x, state):
        if not state:
            state.append(doubler())
            next(state[0])
        return state[0].send(x)

    state = []
    assert ag.grad(f)(1.0, state) == 2
    with pytest.raises(ag.NoRuleError, match="generator made outside"):
        ag.grad(f)(1.0, state)


def test_worker_that_is_already_running():
    tasks, results = queue.Queue(), queue.Queue()
    worker = threading.Thread(target=lambda: results.put(2 * tasks.get()))
    worker.start()
    try:
        with pytest.raises(ag.UnsupportedError, match="another thread"):
            ag.grad(lambda x: (tasks.put(x), results.get())[1])(1.0)
    finally:
        tasks.put(0.0)
        worker.join()


@pytest.mark.parametrize("pause", [0, 0.2], ids=["at once", "after it has ended"])
def test_worker_that_reads_a_shared_variable(pause):
    def f(x):
        shared, ready, results = [0.0], threading.Event(), []
        worker = threading.Thread(target=lambda: (ready.wait(), results.append(2 * shared[0])))
        worker.start()
        shared[0] = x
        ready.set()
        time.sleep(pause)
        worker.join()
        return results[0]

    with pytest.raises(ag.UnsupportedError, match="thread"):
        ag.grad(f)(1.0)


def test_captured_output():
    def f(x):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            print(x)
        return float(output.getvalue())

    with pytest.raises(ag.NoRuleError, match="text"):
        ag.grad(f)(1.0)


def test_database(tmp_path):
    def f(x):
        with contextlib.closing(sqlite3.connect(tmp_path / "runs", isolation_level=None)) as database:
            database.execute("create table runs as select ? as value", (x,))
        with contextlib.closing(sqlite3.connect(tmp_path / "runs")) as database:
            return database.execute("select value from runs").fetchone()[0]

    with pytest.raises(ag.NoRuleError, match="fetchone"):
        ag.grad(f)(1.0)


def test_data_can_be_read_beside_a_log(tmp_path):
    def f(x):
        with open(tmp_path / "log", "a") as log:
            print(x, file=log)
        os.replace(tmp_path / "log", tmp_path / "last")
        return x * np.load(tmp_path / "data.npy")[0]

    np.save(tmp_path / "data.npy", X)
    assert ag.grad(f)(1.0) == X[0]


@pytest.mark.parametrize("transform", [ag.grad, lambda f: lambda x: ag.jvp(f, (x,), (x,))])
def test_refusal_lists_every_place_that_matters(transform):
    def helper(v):
        return float(decimal.Decimal(v).sqrt())

    def f(x):
        unused = np.frombuffer(x.tobytes())
        first = pickle.loads(pickle.dumps(x[0]))
        return float(f"{first}") + helper(x[1]) + len(unused)

    with pytest.raises(ag.NoRuleError) as caught:
        transform(f)(X)
    places = {error.position.line - f.__code__.co_firstlineno for error in (caught.value, *caught.value.others)}
    assert places == {-2, 2, 3}


def test_compiled_write_to_an_alias_of_the_argument():
    x = X.copy()
    with pytest.raises(ag.UnsupportedError, match="shares"):
        ag.grad(lambda v: (np.random.default_rng(3).shuffle(x), v[0])[1])(x)


def test_installed_package_with_global_state(tmp_path, monkeypatch):
    home = tmp_path / "site-packages"
    home.mkdir()
    (home / "common_block.py").write_text(
        "K = 0.0\ndef setup(k):\n    global K\n    K = 2 * k\ndef force():\n    return K * K\n"
        "def model(k):\n    setup(k)\n    return force()\n"
    )
    monkeypatch.syspath_prepend(home)
    import common_block

    assert ag.grad(common_block.model)(1.0) == 8


@pytest.mark.parametrize(
    "body",
    [
        "y = pd.Series(x).sum()",
        "y = (pd.Series(x) * 2).to_numpy()",
        "y = pd.DataFrame({'a': x, 'b': x * x}).mean(axis=1).iloc[0]",
        "y = pd.Series(list(x)).rolling(2).mean().values[1:]",
        "y = np.asarray(x * pd.Series([1.0, 2, 3]))",
        "d = pd.DataFrame({'a': [1.0, 2, 3]}); d.loc[0, 'a'] = x[0]; y = d['a'].values",
        "d = pd.DataFrame({'a': [1.0, 2, 3]}); d['b'] = x; y = d.groupby('a').b.sum().values",
        "d = pd.DataFrame({'a': [1.0, 2, 3]}); y = d['a'].values * x; d.loc[0, 'a'] = 7.0",
        "y = pd.Series([1.0, 2, 3]).apply(lambda v: v * x[0]).values",
    ],
)
def test_pandas(body):
    pd = pytest.importorskip("pandas")
    right_or_refused(define(f"def f(x):\n    {body}\n    return np.sum(np.sin(y)) + x[2]\n", pd=pd), X)
