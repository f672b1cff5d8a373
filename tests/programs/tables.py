"""Programs that keep their data in pandas."""

import numpy as np
import pandas as pd

from tests.programs.cases import case, normal, positive

DATA = pd.DataFrame({"dose": [1.0, 2.0, 4.0, 8.0], "response": [0.2, 0.5, 0.7, 0.9], "site": list("abab")})


@case(1.0, 2.5)
def dose_response_from_columns(top, half):
    predicted = top * DATA["dose"] / (half + DATA["dose"])
    return ((predicted - DATA.response) ** 2).mean()


@case(positive(2))
def rows_of_a_table(effects):
    by_site = dict(zip("ab", effects))
    return sum((by_site[row.site] * np.log(row.dose + 1) - row.response) ** 2 for row in DATA.itertuples())


@case(normal(4))
def grouped_residuals(offsets):
    table = DATA.assign(residual=DATA.response - offsets)
    return table.groupby("site")["residual"].mean().pow(2).sum()


@case(0.3)
def returns_of_a_price_series(drift):
    prices = pd.Series(np.exp(drift * np.arange(5.0) ** 1.5), index=pd.date_range("2020-01-01", periods=5))
    returns = np.log(prices).diff().dropna()
    return returns.mean() / returns.std() + (prices / prices.cummax()).iloc[-1]


@case(0.4, 1.5)
def merged_and_weighted(decay, scale):
    sites = pd.DataFrame({"site": ["a", "b"], "weight": np.array([scale, 1 / scale])})
    table = DATA.merge(sites, on="site")
    table["error"] = table.weight * (1 - np.exp(-decay * table.dose) - table.response)
    return table.loc[table.dose > 1, "error"].abs().sum()
