"""The chart of the performance page: speeds as multiples of JAX's, on a logarithmic axis."""

import math

WIDTH, ROW, TOP, LEFT, RIGHT = 640, 26, 62, 130, 30
OURS, BY_HAND, INK, GRID = "#1f6fb2", "#c2571a", "#222", "#ddd"


def _text(x, y, words, anchor="middle", colour=INK):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _bar(start, end, y):
    return (
        f'<rect x="{min(start, end):.0f}" y="{y - 8}" width="{max(abs(end - start), 1):.0f}" height="9" fill="{OURS}"/>'
    )


def _mark(x, y):
    return f'<path d="M{x:.0f} {y + 1}l4 7h-8z" fill="{BY_HAND}"/>'


def chart(results):
    speeds = {name: [t["jax"] / t[c] for c in ("ast2grad-native", "hand-numba")] for name, t in results.items()}
    powers = [math.log2(speed) for pair in speeds.values() for speed in pair]
    low, high = math.floor(min(*powers, 0) - 0.3), math.ceil(max(*powers, 0) + 0.3)
    bottom = TOP + ROW * len(speeds)

    def x(speed):
        return LEFT + (math.log2(speed) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [f'<rect width="{WIDTH}" height="{bottom + 30}" fill="white"/>']
    parts.append(
        _text(LEFT, 22, "Speed of value and gradient, as a multiple of jitted JAX's (right is faster)", "start")
    )
    parts += [_bar(LEFT, LEFT + 18, 45), _text(LEFT + 24, 45, "ast2grad, native backend", "start")]
    parts += [_mark(LEFT + 220, 36), _text(LEFT + 230, 45, "adjoint by hand, Numba", "start")]
    for power in range(low, high + 1):
        at = x(2.0**power)
        parts.append(f'<path d="M{at:.0f} {TOP}V{bottom}" stroke="{GRID if power else INK}"/>')
        parts.append(_text(at, bottom + 18, f"{2.0**power:g}x"))
    for k, (name, (ours, by_hand)) in enumerate(speeds.items()):
        y = TOP + ROW * k + ROW // 2
        label = (x(ours) + 5, "start") if ours >= 1 else (x(ours) - 5, "end")
        parts += [_text(LEFT - 10, y + 2, name, "end"), _bar(x(1), x(ours), y), _mark(x(by_hand), y)]
        parts.append(_text(label[0], y, f"{ours:.2f}", label[1], OURS))
    size = f'width="{WIDTH}" height="{bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, *parts, "</svg>\n"])
