"""Learn the reaction in u_t = D u_xx + r(u) from snapshots of u, with a PyTorch network as r.

The solver is plain NumPy, and takes the reaction as a table, as it would take a measured material law. The network
fills in that table, and `to_torch` lets PyTorch train it through every time step.
"""

import numpy as np
import torch

import ast2grad as ag

LEVELS = np.linspace(0, 1, 41)  # The values of u at which the reaction is tabulated.


def simulate(start, rates, snapshots=5, steps=20, dt=0.01, diffusion=20.0):
    u, history = start.copy(), np.zeros((snapshots, len(start)))
    for snapshot in range(snapshots):
        for _ in range(steps):
            flux = diffusion * np.diff(u)
            u += dt * np.interp(u, LEVELS, rates)
            u[:-1] += dt * flux
            u[1:] -= dt * flux
        history[snapshot] = u
    return history


def main():
    torch.manual_seed(0)
    true_rates = 6 * LEVELS * (1 - LEVELS) * (LEVELS - 0.3)  # Small populations die out, and large ones grow.
    start = 0.5 + 0.5 * np.cos(np.linspace(0, np.pi, 60))
    clean = simulate(start, true_rates)
    observed = torch.tensor(clean + np.random.default_rng(0).normal(0, 0.002, clean.shape))

    network = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)).double()
    features = torch.tensor(4 * LEVELS - 2)[:, None]
    solver = ag.to_torch(simulate)
    optimizer = torch.optim.LBFGS(network.parameters(), max_iter=20, line_search_fn="strong_wolfe")

    def misfit():
        optimizer.zero_grad()
        loss = torch.sum((solver(start, network(features)[:, 0]) - observed) ** 2)
        loss.backward()
        return loss

    for iteration in range(0, 80, 20):
        print(f"iteration {iteration:2}: misfit {optimizer.step(misfit).item():.2e}")
    error = np.abs(network(features)[:, 0].detach().numpy() - true_rates).max()
    print(f"largest error in the learned reaction: {error:.3f}, where the true one reaches {true_rates.max():.2f}")
    assert error < 0.04


if __name__ == "__main__":
    main()
