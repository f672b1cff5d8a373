"""The Greeks of a put, by differentiating a binomial tree that is rolled back in place."""

import math
import sys

import numpy as np
from scipy.special import ndtr

import ast2grad as ag

STRIKE, STEPS = 100.0, 200


def black_scholes(spot, volatility, rate, expiry):
    spread = volatility * math.sqrt(expiry)
    d = (np.log(spot / STRIKE) + rate * expiry) / spread + spread / 2
    return STRIKE * math.exp(-rate * expiry) * ndtr(spread - d) - spot * ndtr(-d)


def tree(spot, volatility, rate, expiry, american):
    dt = expiry / STEPS
    up, discount = math.exp(volatility * math.sqrt(dt)), math.exp(-rate * dt)
    p = (1 / discount - 1 / up) / (up - 1 / up)
    prices = spot * up ** np.arange(1.0 - STEPS, STEPS, 2)
    # The last step is exact. With the bare payoff the price would be piecewise linear in the spot, and gamma zero.
    values = black_scholes(prices, volatility, rate, dt)
    for n in range(STEPS - 1, 0, -1):
        values[:n] = discount * (p * values[1 : n + 1] + (1 - p) * values[:n])
        prices[:n] *= up
        if american:
            np.maximum(values[:n], STRIKE - prices[:n], out=values[:n])
    return values[0]


def greeks(price, *args):
    value, (delta, vega, rho, aging) = ag.value_and_grad(price, (0, 1, 2, 3))(*args)
    return {
        "price": value,
        "delta": delta,
        "gamma": ag.grad(ag.grad(price))(*args),
        "vega": vega,
        "rho": rho,
        "theta": -aging,
    }


def plot(file, market):
    import matplotlib.pyplot as plt

    spots, delta = np.linspace(60, 140, 81), ag.grad(tree)
    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    for american, name in [(False, "European"), (True, "American")]:
        axes.plot(spots, [delta(spot, *market, american) for spot in spots], label=name)
    axes.set(xlabel="spot price", ylabel="delta of the put")
    axes.legend(frameon=False)
    figure.savefig(file)


def main():
    spot, *market = 95.0, 0.25, 0.05, 1.0
    exact, european = greeks(black_scholes, spot, *market), greeks(tree, spot, *market, False)
    american = greeks(tree, spot, *market, True)
    del american["gamma"]  # Early exercise adds kinks, whose share of the curvature no derivative can see.
    print(f"{'':6}{'formula':>10}{'European':>10}{'American':>10}")
    for name in exact:
        print(f"{name:6}" + "".join(f"{each[name]:10.4f}" for each in (exact, european, american) if name in each))
        assert math.isclose(european[name], exact[name], rel_tol=0.03)
    ag.check_grad(tree, spot, *market, True, argnums=(0, 1, 2, 3))
    if sys.argv[1:]:
        plot(sys.argv[1], market)


if __name__ == "__main__":
    main()
