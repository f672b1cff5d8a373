"""The pieces that generated programs are made of.

In a template, `$` and a letter stand for another piece. Capitals can be assigned or written to.

    _  a statement       S  a number's place     l  a number at hand      s  any number
    b  a condition       U  a vector's name      V  a view of a vector    v  any vector
    i  an index          W  a matrix's name      M  a view of a matrix    m  any matrix
    k  an index array    r  a loop's header, in which `I` is its index    o  a term of the result
    w  the clauses of a compound statement, separated by `//`

Every vector has four elements. A program uses `CORE` and a few `FEATURES`, so that its statements meet each other.
"""

from typing import NamedTuple


class Feature(NamedTuple):
    """`setup` gives the statement that first assigns each name, and `pieces` the templates, separated by `;`."""

    setup: dict[str, str]
    pieces: dict[str, str]
    definitions: str = ""


CORE = Feature(
    {"t": "t = 0.3", "p": "p = s * x[0]", "u": "u = np.sin(x)", "v": "v = np.ones(4)"},
    {
        "S": "s; t; p",
        "U": "x; u; v; c",
        "V": "$U; $U; $U; $U[::-1]",
        "l": "$S; $S; $V[$i]; $V[$i]; 0.7",
        "i": "0; 2; -1; n",
        "k": "[0, 2, 2, -1]; K; K[::-1]",
        "b": "$s > 0.11; (n + $i) % 2 == 0; $l < 0.23 or n > 2; not $l > -0.17; n > 1 and $l > 0.05; -0.51 < $l < 0.49",
        "s": """$s * $s; ($s + $s); ($s - $s); np.tanh($s); math.sin($s); $s / (2 + $l ** 2); np.mean($v); ($v @ ($v));
            ($s if $b else $s); max($s, 0.0123); float($s); ($v)[$i]; (-$l); np.sum($V[:$i])""",
        "v": """($v + $v); ($v - $s); $v * $v; $s * $v; np.sin($v); np.exp(-$V ** 2); $V.copy(); np.zeros(4);
            ($V if $b else $V); np.asarray($V); $v / (2.5 + np.cos($l))""",
        "_": """$S = $s; $S += $s; $S *= $s; $S, $S = $l, $l; $U = $v; $U = $V; $U, $U = $V, $V; $V[$i] = $s;
            $V[$i] += $s; $V[$i] *= $s; $V[:] = $v; $U += $v; $U *= $v; $V[1:] = $V[:-1]; $V[:2] -= $s""",
        "r": "for I in range(n); for I in range(1, n); for I in reversed(range(n)); for I in range(3, 0, -2)",
        "o": "s * t; np.sin(p); A @ u; B @ v; A @ (x * c); B @ x",
    },
)

FEATURES = {
    "matrices": Feature(
        {"m": "m = np.outer(x, c)", "w": "w = np.cos(m)"},
        {
            "W": "m; w",
            "M": "$W; $W; $W.T; $W[::-1]; $W[:, ::-1]",
            "V": "$M[$i]; $M[:, $i]",
            "l": "$M[$i, $i]; $M[$i][$i]",
            "s": "np.trace($m); ($m).mean()",
            "v": """($m @ ($v)); ($v @ ($m)); np.mean($m, axis=0); ($m).reshape(-1)[3:7]; np.diag($m); $M[$k, $k];
                $M[$i, $k]""",
            "m": """$m * $v; ($m @ ($m)); np.outer($v, $v); ($m + $s); ($v)[:, None] * $m; np.tanh($m); $M[$k];
                ($m - ($m).sum(axis=1, keepdims=True)); $M.copy(); $M[:1] * $M[:, 1:2]; np.zeros_like($M)""",
            "_": """$W = $m; $W = $M; $W += $v; $W *= $m; $M[$i, $i] *= $s; $M[$i] = $v; $M[...] = $m; $W -= $M;
                $M[1:, :-1] += $M[:-1, 1:]; $M[[0, 1]] = $M[[1, 0]]; $M[:, $k] = $m; $M[:2] = ($v)[:1];
                np.fill_diagonal($W, $l); $M[$i], $M[$i] = $M[$i], $M[$i]""",
            "r": "for I, $U in enumerate($M)",
            "o": "A @ m @ B; B @ w @ A",
        },
    ),
    "views": Feature(
        {"y": "y = np.concatenate([x, c])"},
        {
            "V": """y[:4]; y[2:6]; y[::2]; y[n:n + 4]; y.reshape(2, 4)[1]; y.reshape(4, 2)[:, 0]; $U.reshape(4);
                $U.ravel(); $U[None][0]; np.flip($U); $U[...]; $U.T; np.squeeze($U[:, None]); np.split(y, 2)[1];
                np.ascontiguousarray($U); np.atleast_1d($U); $U.view(); $U.astype(float, copy=False); $U.real""",
            "v": "np.broadcast_to($l, (4,)); np.broadcast_to($V[:1], 4); $V.reshape(2, 2).T.ravel(); $V.flatten()",
            "_": """$V[:-1] += $V[1:]; $V[::2] = $V[:2]; $V.reshape(2, 2)[0] *= $s; $V.reshape(2, 2).T[1] = $l;
                $V[:] = $V; $V[::2], $V[1::2] = $V[1::2], $V[::2]; y = y[::-1]; y *= $s; $V.flat[$i] = $s""",
            "o": "A @ y[:4] + B @ y[4:]",
        },
    ),
    "aliases": Feature(
        {},
        {
            "V": "($U if $b else $U); u; v",
            "s": "$U[$i] * $U[$i]",
            "v": "$U * $U",
            "_": """u = $U; u, v = v, u; u, v, x = v, x, u; v = $V; u = $U if n > 2 else $v; u *= $U; v[$i] *= $l;
                u[:] = v * $U; x += u * v; v = u * v""",
        },
    ),
    "fancy indices": Feature(
        {"j": "j = K.copy()", "mask": "mask = x > 0.1"},
        {
            "k": "j; j; np.argsort($V + A * 1e-3); (j + n) % 4; [$i, $i, 1, 0]",
            "i": "j[1]; int(np.argmax($V + B * 1e-3))",
            "s": "np.sum($V[mask]); np.sum($V[$V > 0.19] ** 2); np.sum($v, where=mask)",
            "v": "($v)[$k]; np.where($v > 0.21, $v, $s); np.where(mask, $v, $v); np.take($v, $k); mask * $v",
            "_": """$V[$k] = $v; $V[$k] += $v; $V[$k] *= $s; $V[mask] = $s; $V[mask] *= $V[mask]; $V[$v > 0.13] -= $s;
                np.add.at($V, $k, $v); j[$i] = 1; j[:] = j[::-1]; mask = $v > 0.07; mask[$i] = $b; j = j[$k];
                $V[mask] = ($v)[mask]; np.put($U, $k, $v); np.copyto($V, $v, where=mask)""",
        },
    ),
    "broadcasting": Feature(
        {"e": "e = x[:1] * 0.5"},
        {
            "s": "np.sum(e); np.mean(e * $l); len(e) * $l",
            "v": "(e + $v); e * $v; $v * ($v)[:1]; (($v)[:, None] * e).sum(axis=1); np.full(4, $s); np.array($l) * $v",
            "_": """e = e * $v; e = $V[:1]; e = $v; e = e + $s; e *= $s; $V[:] = e; $U += e; e = np.sin(e) * e[:1];
                e[0] = $s; $V[1:] = $V[:1]; $S = np.array($s); $S = $V[$i, ...]""",
            "o": "np.sum(A * e)",
        },
    ),
    "changing lengths": Feature(
        {"r": "r = x[:n + 1] * 1.0", "kept": "kept = []"},
        {
            "s": """np.sum(r); r @ r; np.sum(r[:, None] * $v); len(r) * $l; np.sum(np.array(kept) ** 2);
                np.sum(r[1:] * $l)""",
            "v": "np.concatenate([r, $v])[:4]; np.sum(r[:, None] * $v, axis=0); np.append($v, r)[-4:]",
            "_": """r = $V[:$i]; r = r[1:]; r = np.append(r, $s); r = r[1:] * r[:-1]; r = $V[$v > 0.03]; r *= $s;
                r = r * r[:1]; r[:1] = $s; r[1:] += r[:-1]; r = np.zeros(abs(n)) + $l; r = r[::2]; r = $V[$i:] * $l;
                kept.append($V * $l); $V[:len(r)] = r[:4]; r = np.array([t * $l for t in r]); r[r > 0.03] = $l""",
            "r": "for I, $S in enumerate(r[:3]); for I in range(len(r[:4]))",
            "o": "np.sum(np.cumsum(r) * s)",
        },
    ),
    "late assignments": Feature(
        {},
        {
            "_": "found = $s; found = $l; picked = $V; picked = $v",
            "o": "np.sin(found); A @ picked",
        },
    ),
    "first passes": Feature(
        {"total": "total = 0", "last": "last = None"},
        {
            "b": "last is None",
            "s": "np.sum(total); sum($l * p for p in $V[:n])",
            "v": """(np.sin, np.cos)[$i % 2]($v); ($V if last is None else (np.sin, np.cos)[$i % 2](last));
                (total + $v); ($V if last is None else last); sum(p * $v for p in $V); sum($v for _ in range(n + 2))""",
            "_": """total = total + $v; total += $v; last = $v; last = $V; total = total * $l + $V;
                $U = $V if n < 0 or last is None else last * $l""",
            "r": "for I in range(len($V) - 1); for I in range(3); for I in range(3); for I in range(len(c) - 2)",
            "o": "np.sum(A * total); (0 if last is None else B @ last)",
        },
    ),
    "single precision": Feature(
        {"f": "f = x.astype(single)"},
        {
            "U": "f",
            "l": "single($l); f[$i]",
            "v": "($v).astype(single); np.array($v, dtype=single); np.zeros(4, single); np.full(4, $l, dtype=single)",
            "o": "A @ f",
        },
    ),
    "integers": Feature(
        {"q": "q = np.arange(4)", "count": "count = 1"},
        {
            "l": "count; q[$i]; n; 2; 1 * ($l > 0.09)",
            "i": "count % 4; q[$i] % 4",
            "s": "$l ** (count % 3); $l // 0.371; $l % 0.371; int($l * 2.3 + 0.11) * $l; round($l + 0.013) * $l",
            "v": """q * $s; q * $v; q / 3; np.floor($v + 0.017); ($v * 2.3 + 0.11).astype(int) * $l; $V ** (q % 3);
                np.array([$S, $S, 1, 2]); np.full(4, $S); q * $S; np.full_like($V, $s + 0.019)""",
            "_": """count += 1; q[$i] += 1; q[$i] = $s + 0.019; $S = 0; $S = count; $S = n if n > 1 else $l;
                q = q[::-1]; $U = q * 1; q *= 2""",
            "o": "A @ q * s",
        },
    ),
    "complex numbers": Feature(
        {"z": "z = x + 1j * c"},
        {
            "V": "z.real; z.imag",
            "s": "abs(z[$i] + 3.1); (z[$i] * $l).imag; np.vdot(z, $v).imag; (complex($l, $l) ** 2).real",
            "v": "np.abs(z + 3.1); (z * z).imag; np.real(z * $v); np.fft.fft($v).imag; np.angle(z + 9.1)",
            "_": "z = z * $v; z *= 0.6 + 0.3j; z[$i] = $s; z += $v; z = np.exp(1j * $v); z = z.conj(); z[1:] *= z[:-1]",
            "o": "(A @ z).real + (B @ z).imag",
        },
    ),
    "lists of numbers": Feature(
        {"h": "h = [s, 0.2]"},
        {
            "S": "h[0]; h[-1]",
            "b": "any($b for t in h); all(p > -0.43 for p in $V if $b); max($V) > 0.53",
            "s": """sum(h); max(h); h[$i % len(h)]; sum(t * $l for t in h); np.mean(h); sum([$l * p for p in $V]);
                functools.reduce(lambda t, p: $s, h, $l); math.prod(p for p in $V if $b); max(p * $l for p in h)""",
            "v": "np.array([$l, $s, 1.0, $l]); np.array([t * $l for t in $V]); np.array((h + h)[:4]) * 1.0",
            "_": """h.append($s); h.append($s); h = [$l, $s]; h = h + [$l]; h += [$l]; h.extend($V[:2]); h = h[::-1];
                h = list($V); h.reverse(); h.insert(1, $l); h = [$l] * (abs(n) + 2); $S = h.pop() if len(h) > 2 else $l;
                $S, *h = $V; h[$i % 2] *= $s; h = h[-2:] + h[:$i]; h = h.copy(); h = [*$V, $l]; h, _ = [$l, $l], h""",
            "r": "for I, $S in enumerate(h[:3]); for I, $S in zip((0, 1), reversed(h)); for I, $S in zip(range(2), h)",
            "o": "h[0] * h[-1]; sum(h)",
        },
    ),
    "lists of arrays": Feature(
        {"a": "a = [x, c * s]", "pair": "pair = (c, np.cos(x))"},
        {
            "V": "a[0]; a[-1]; a[$i % 2]; pair[0]; pair[$i % 2]",
            "v": "sum(a); np.mean(a, axis=0); np.stack(a)[-1]; np.concatenate(pair)[2:6]; np.array(pair)[1]",
            "_": """a.append($v); a.append($V.copy()); a[0] = $v; a[-1] += $v; a = [$V, $v]; pair = ($V, $v);
                $U, $U = pair; pair = pair[::-1]; a = [u * $l for u in a]; a[0], a[1] = a[1], a[0]; a = [$V] * 2""",
            "r": "for I, $U in enumerate(pair); for I, ($U, $U) in enumerate(zip(a[:2], pair))",
            "o": "A @ a[0] + B @ a[-1]; A @ pair[1]",
        },
    ),
    "dicts": Feature(
        {"g": "g = dict(u=c, t=s)", "d": "d = {'u': x, 't': s}"},
        {
            "S": "d['t']",
            "U": "d['u']",
            "V": "g['u']",
            "l": "g['t']; d.get('p', 0.4)",
            "s": "sum(np.sum(item) for item in d.values()); np.sum(sorted(d.items())[-1][1]); len(d) * $l",
            "_": """d = {'u': $v, 't': $s}; d = {**d, 't': $s}; d['p'] = $s; d.update(t=$s); d = dict(g); g['t'] = $s;
                d = {key: item * $l for key, item in d.items()}; g = d; g = d.copy(); d, g = g, d; d['t'] = $s""",
            "r": "for I, $S in enumerate(np.sum(item) for item in g.values()); for I, _ in enumerate(d)",
            "o": "A @ d['u'] * d['t']; B @ g['u'] * g['t']",
        },
    ),
    "objects": Feature(
        {"o": "o = Body(x, s)", "other": "other = Body(c * 0.5, 0.4)"},
        {
            "S": "o.t; other.t",
            "U": "o.u; other.u",
            "s": "o.size; o.push($l); other.push($l)",
            "_": "o = Body($v, $s); o, other = other, o; other = o; o.push($s); o = o + other; o += other",
            "o": "A @ o.u * o.t; B @ other.u + other.t",
        },
        """
class Body:
    def __init__(self, u, t):
        self.u, self.t = u, t

    @property
    def size(self):
        return self.u[0] * self.t

    def push(self, amount):
        self.u[1:] += amount * self.t
        self.t = self.t * 0.5 + amount
        return self.t

    def __add__(self, other):
        return Body(self.u + other.u, self.t * other.t)
""",
    ),
    "effects": Feature(
        {},
        {
            "V": "G",
            "l": "RANDOM.normal()",
            "v": "RANDOM.uniform(size=4); RANDOM.normal($l, 0.5, 4)",
            "_": """print($i, $b); LOG.append($s); LOG.append($v); assert $l < 1.23; G[$i] = $s; print(f'{$i} {n:3d}');
                $S = 1 / (n - 1) * $l; $S = $V[n + 1]""",
            "o": "A @ G",
        },
    ),
    "library calls": Feature(
        {},
        {
            "s": """np.prod($v); np.max($v + A * 1e-3); np.linalg.norm($v + 0.31); np.dot($v, $v); np.var($v);
                abs($s + 0.013); math.hypot($l, 1.1); np.einsum('i,i', $v, $v); min($l, $l + 0.01, 0.37)""",
            "v": """np.cumsum($v); np.roll($v, $i); np.sort($v + A * 1e-3); np.clip($v, -0.41, 0.63); np.cumprod($V);
                np.maximum($v, $l + 0.0123); np.tile(($v)[:2], 2); np.diff($v, prepend=$l); np.linspace($l, $l, 4);
                np.pad($V[1:3], 1); np.convolve($v, $V[:3], 'same'); np.hstack([$l, $V[1:]]); np.ones_like($V)""",
            "_": """np.sin($v, out=$V); np.multiply($v, $v, out=$V); np.add($V, $s, $V); $V.fill($s); np.copyto($V, $v);
                np.cumsum($V, out=$V); $U = np.negative($v, out=$V); np.exp($V, out=$V, where=A > 0);
                $U /= 2 + $V ** 2""",
        },
    ),
    "closures": Feature(
        {"later": "later = lambda: s * x[1]"},
        {
            "l": "later()",
            "s": "(lambda t: $s)($s); (lambda t=$l: t * $l)(); scaler($l)($s); sum(map(lambda p: p * $l, $V))",
            "v": "(lambda u: $v)($v); scaler($V)($v)",
            "_": "later = lambda: t * u[0]; later = lambda p=$l: p * s; later = functools.partial(scaler($V[0]), $l)",
        },
        """
def scaler(factor):
    return lambda value: value * factor
""",
    ),
    "expressions that assign": Feature(
        {},
        {
            "s": "bump($V, $l)[$i]; (t := $s); ($l or $l); 1 * ($b and $l); first_above($V, 0.31)",
            "v": "bump($V, $s); (u := $v)",
            "_": """$S = $S = $s; $U = $U = $v; $V[$i], $S = $s, $s; $S = $V[$i] = $s; $S, $S, $S, $S = $v;
                $U, $U = ($v for _ in range(2)); $S, *_, $S = $v""",
            "r": "for I, $S in enumerate($V); for I, ($S, $S) in enumerate(zip($V, $V[1:]))",
        },
        """
def bump(target, amount):
    target += amount
    return target

def first_above(values, limit):
    for value in values:
        if value > limit:
            return value * values[0]
    return limit
""",
    ),
    "regions": Feature(
        {"queue": "queue = collections.deque([s, 0.2], 3)", "ring": "ring = collections.deque([x, c], 2)"},
        {
            "S": "queue[0]; queue[-1]",
            "V": "ring[0]; ring[-1]",
            "i": "json.loads('1'); len({n, 2})",
            "b": "n in set(range(2)); json.loads('true')",
            "s": "sum(queue); through($s); through($v)[$i]",
            "v": "through($V); through($v); sum(ring)",
            "_": """queue.append($s); ring.append($V); ring.append($v); queue.rotate(); json.dumps(n); json.dumps(n);
                ring.reverse(); LOG.append($l); $U = through($V); $S = through($l); $U, $S = through(($V, $l))""",
            "r": "for I in collections.deque(range(n)); for I, $U in enumerate(list(ring)); for I in sorted({0, n})",
            "o": "queue[0] * queue[-1]; A @ ring[0] + B @ ring[1]",
        },
        """
def through(value):
    return json.loads("{}").get(0, value)
""",
    ),
    "records in lists": Feature(
        {
            "pairs": "pairs = [(s, x * 2)]",
            "notes": "notes = [{'at': 0.5, 'kind': 'first'}]",
            "marks": "marks = [Mark(s, n)]",
        },
        {
            "b": "notes[-1]['kind'] == 'up'; len(pairs) > 2; marks[-1].count > 1",
            "s": """pairs[-1][0]; notes[-1]['at']; marks[0].size; sum(k * row[1] for k, row in pairs);
                max(item.size for item in marks[:2])""",
            "v": "pairs[-1][1]; pairs[0][1]",
            "_": """pairs.append(($s, $v)); pairs.append(($l, $V)); pairs[0] = ($s, $v); pairs.append(pairs[0]);
                notes.append({'at': $s, 'kind': 'up'}); notes.append({'at': $l, 'kind': 'up' if $b else 'down'});
                marks.append(Mark($s, $i)); marks += [Mark(t * 2, 1) for t in $V if t > 0]; marks[-1].size *= $l;
                notes.append(notes[-1]); notes[0]['at'] = $s; json.dumps(n); $S, $U = pairs[-1];
                $S = pairs.pop()[0] if len(pairs) > 1 else $l""",
            "r": "for I, ($S, $U) in enumerate(pairs[:3]); for I in range(min(len(marks), 3))",
            "o": "sum(a * (A @ b) for a, b in pairs); sum(t['at'] for t in notes); sum(t.size ** 2 for t in marks)",
        },
        """
class Mark:
    def __init__(self, size, count):
        self.size, self.count = size, count
""",
    ),
    "containers from outside": Feature(
        {"window": "window = collections.deque([s, 0.2], 3)", "kept": "kept = LEVELS"},
        {
            "S": "LEVELS[$i]; kept[0]; RECENT[-1]; window[0]; TOTALS['a']",
            "b": "len(LOG) > 1; 'b' in TOTALS",
            "s": "sum(LEVELS); np.mean(RECENT); np.mean(window); (LOG[-1] if LOG else $l); TOTALS.get('b', $l)",
            "_": """LOG.append($s); LOG.append($l); LOG.extend($V); kept += [$s]; LEVELS.append(LEVELS.pop() * $l);
                RECENT.append($s); RECENT.appendleft($l); window.append($s); window.appendleft(window.pop());
                window.append(window.popleft() * $l); TOTALS['b'] = $s; TOTALS.update(a=$s); json.dumps(n);
                kept = LEVELS if $b else [0.1, 0.2, 0.3, $l]""",
            "o": "sum(LOG); LEVELS[0] * kept[-1]; RECENT[0] * window[-1]; TOTALS['a'] ** 2",
        },
    ),
    "exceptions": Feature(
        {},
        {
            "s": "checked($l); $V[n + 1]; math.sqrt($l + 0.41); attempted($V, $l, n)",
            "_": """$S = checked($s); $S = 1 / (n - 1) * $l; $V[n + 1] = $s; assert $l < 0.53;
                $S = attempted($V, $s, $i)""",
            "w": """try // except (ValueError, LookupError); try // except ValueError // else; try // finally;
                try // except (ValueError, IndexError, ZeroDivisionError, AssertionError) // finally;
                with contextlib.suppress(ValueError, IndexError, AssertionError); with Damped($V, $l);
                with Damped($V, $l) as t""",
        },
        """
def checked(value):
    if value > 0.47:
        raise ValueError("too large")
    return value * value

def attempted(target, amount, place):
    try:
        target[0] *= amount
        return target[place + 1] * checked(amount)
    except (ValueError, IndexError):
        return target[0] + amount

class Damped:
    def __init__(self, target, amount):
        self.target, self.amount = target, amount

    def __enter__(self):
        self.target[1] += self.amount
        return self.amount * 0.5

    def __exit__(self, kind, error, trace):
        self.target[2] *= self.amount
        return kind is ValueError
""",
    ),
    "patterns and choices": Feature(
        {"maybe": "maybe = None", "mode": "mode = 'a'", "either": "either = s"},
        {
            "b": "maybe is None; mode == 'a'; isinstance(either, tuple); hasattr(either, 'shape') and np.ndim(either)",
            "V": "($V if maybe is None else maybe)",
            "s": "np.sum(either); {'a': $l, 'b': $l}[mode]; (either[0] if isinstance(either, tuple) else $l)",
            "v": "copy.deepcopy($V); copy.deepcopy([$V, $l])[0]; copy.copy(($V, $l))[0]",
            "_": """maybe = $v; maybe = $V; maybe = None; maybe = $V if $b else None; mode = 'b'; either = ($l, $l);
                mode = 'a' if $b else 'b'; either = $v; either = $s; either = $V if $b else ($l, $s)""",
            "w": """match $i // case 0 | 1 // case 2 if $b // case _; match mode // case 'a' // case 'b';
                match either // case (t, p) // case _; match ($l, n) // case (t, 2) // case (p, _) if p > 0.13;
                match maybe // case None // case u; match {'t': $l, 'n': n} // case {'n': 3} // case {'t': t}""",
            "o": "np.sum(either) * s; (0 if maybe is None else B @ maybe)",
        },
    ),
    "generators": Feature(
        {},
        {
            "b": "any(map(lambda p: p > 0.37, $V))",
            "s": """sum(walk($V, $l)); max(walk($V, $l)); sum(map(lambda p, t: $s, $V, walk($V, $l)));
                sum(filter(lambda p: p > 0.17, $V)); next(walk($V, $l)); sum(p * $l for p in both($V, $l))""",
            "v": "np.array(list(walk($V, $l))); sum(states($V, n), $v); np.array(list(map(lambda t: $s, $V)))",
            "r": """for I, $S in enumerate(walk($V, $l)); for I, $U in enumerate(states($V, n));
                for I, $S in zip(range(3), both($V, $l)); for I, $S in enumerate(map(lambda p: p * $l, $V));
                for I in (k for k in range(n) if $b); for I, $S in enumerate(p * $l for p in $V)""",
        },
        """
def walk(values, total):
    for value in values:
        total = total * 0.5 + value
        yield total

def states(state, count):
    for _ in range(count):
        yield state
        state[0] *= state[1]

def both(values, start):
    yield start
    if start > 0.29:
        return
    yield from walk(values, start)
""",
    ),
    "recursion": Feature(
        {},
        {
            "s": "power($s, n); halves($v); sweep($V, $l, n); branching($l, $l, n)[$i % 2]",
            "v": "power($v, n); settled($V, $l, n)",
            "_": "sweep($V, $s, n); $U = settled($V, $l, $i); $S, $S = branching($l, $s, n)",
        },
        """
def power(base, count):
    return base if count <= 0 else np.sin(base) * power(base, count - 1)

def halves(values):
    if len(values) == 1:
        return values[0]
    return halves(values[:len(values) // 2]) * np.cos(halves(values[len(values) // 2:]))

def sweep(target, amount, place):
    if place < 0:
        return amount
    target[place] *= amount
    return sweep(target, amount + target[place - 1], place - 1) * target[place]

def settled(state, rate, count):
    return settled(np.tanh(state) * rate, rate, count - 1) if count > 0 else state

def branching(a, b, depth):
    for k in range(depth):
        b, a = branching(a * b, np.sin(b), k)
    return a + 0.1, b
""",
    ),
    "outside objects": Feature(
        {"own": "own = STATE"},
        {
            "S": "STATE.t; STATE.t; own.t",
            "U": "STATE.u; own.u",
            "l": "ROWS[$i].t; STATE.calls",
            "V": "ROWS[$i].u",
            "s": "STATE.push($l); own.push($l); sum(row.t * $l for row in ROWS); sum(row.u @ $V for row in ROWS)",
            "v": "np.array([row.scaled($l) for row in ROWS]); sum(row.u * $l for row in ROWS)",
            "_": """STATE.calls += 1; own = ROWS[1]; own = STATE; own.push($s); STATE.t = $s; STATE.u = $v;
                ROWS[$i].t = $s; STATE.extra = $l; $S = getattr(STATE, 'extra', $l)""",
            "r": "for I, own in enumerate(ROWS); for I, $S in enumerate(row.t for row in ROWS)",
            "o": "STATE.t * (A @ STATE.u); own.t * s; ROWS[1].t * (B @ ROWS[2].u)",
        },
    ),
    "logging": Feature(
        {},
        {
            "b": "LOGGER.isEnabledFor(10)",
            "_": "LOGGER.info('%s %s', $i, n); LOGGER.debug('%s', $l); LOGGER.warning(f'{n}'); print(n, $b)",
        },
    ),
}

# What can follow once a function of each kind has been generated.
CALLS = {
    "helper": {"s": "helper($V, $v, $s, n)", "_": "helper($V, $V, $l, $i); $S = helper($V, c=$V, s=$l, n=2)"},
    "vector_helper": {"v": "vector_helper($V, $v, $s, n)", "_": "$U = vector_helper($V, $V, $l, $i)"},
    "inner": {"s": "inner($s)", "_": "inner($l); $S = inner($l)"},
}
