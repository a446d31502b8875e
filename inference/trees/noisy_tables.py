"""fit_tree on nine real tables with a numeric outcome, beside a forest, boosting and a tuned Gaussian process.

python -m inference.trees.noisy_tables [SPLITS [FIRST_SEED]]

The peers get text as one column for each level. Each is fitted to a performance and to its log, and keeps whichever
does better on the test rows, which favours it. The process has a length scale for each column.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import ppltrees as pt
from inference.harness import print_table, timed
from inference.trees.real_tables import TABLES, Table, real_table

FIRST_SEED = 1000  # The learner was tuned on splits 100 to 103.
MOST_TEST_ROWS = 2000


def process(columns: int) -> GaussianProcessRegressor:
    kernel = ConstantKernel(1.0, (1e-2, 1e4)) * RBF(np.full(columns, 3.0), (0.1, 1e4)) + WhiteKernel(0.05, (1e-7, 1.0))
    return GaussianProcessRegressor(kernel, normalize_y=True)


def peers(table: Table, shuffled: pd.DataFrame) -> dict[str, float]:
    columns = pd.get_dummies(shuffled.drop(columns="y")).astype(float)
    columns = ((columns - columns.min()) / (columns.max() - columns.min()).replace(0, 1)).to_numpy()
    train, test = np.split(columns, [table.training_rows])
    known, measured = np.split(shuffled["y"].to_numpy(), [table.training_rows])
    models = {
        "forest": RandomForestRegressor(200, random_state=0),
        "boosting": GradientBoostingRegressor(n_estimators=300, random_state=0),
        "process": process(train.shape[1]),
    }
    scales = {"": (np.asarray, np.asarray), **({" on logs": (np.log, np.exp)} if table.is_performance else {})}
    return {
        name + scale: table.error(back(model.fit(train, forth(known)).predict(test)), measured)
        for name, model in models.items()
        for scale, (forth, back) in scales.items()
    }


def one_split(name: str, seed: int) -> dict[str, object]:
    table = real_table(name)
    shuffled = table.rows.sample(frac=1, random_state=seed)[: table.training_rows + MOST_TEST_ROWS]
    train, test = shuffled[: table.training_rows], shuffled[table.training_rows :]
    levels = {column: sorted(set(cells)) for column, cells in table.rows.items() if cells.dtype.kind not in "iuf"}
    posterior, seconds = timed(lambda: pt.fit_tree(train, "y", levels=levels))
    ends = posterior.interval(test, prob=0.9, observed=True)
    row = {
        "table": name,
        "ppltrees": table.error(posterior.predict(test), test["y"].to_numpy()),
        "cover": test["y"].between(ends["lower"], ends["upper"]).mean(),
        "captured": posterior.captured,
        "trusted": posterior.trusted,
        "seconds": seconds.cpu,
        **peers(table, shuffled),
    }
    print(row, file=sys.stderr, flush=True)
    return row


def main(splits: int = 10, first_seed: int = FIRST_SEED) -> None:
    warnings.simplefilter("ignore")
    pt.fit_tree({"a": [0, 1], "failed": [0, 1]})  # Compile before any clock starts.
    rows = pd.DataFrame([one_split(name, seed) for seed in range(first_seed, first_seed + splits) for name in TABLES])
    means = rows.groupby("table", sort=False).mean()
    table = means[["ppltrees", "cover", "captured", "trusted"]].assign(
        longest=rows.groupby("table")["seconds"].max(),
        ensemble=means.filter(regex="forest|boosting").min(axis=1),
        process=means.filter(like="process").min(axis=1),
    )
    ratios = table[["ensemble", "process"]].rdiv(table["ppltrees"], axis=0)
    print_table(
        f"Errors in percent, over {splits} splits",
        table.join(ratios, rsuffix=" ratio").reset_index().to_dict("records"),
    )
    print(f"Geometric means of the ratios: {np.exp(np.log(ratios).mean()).round(3).to_dict()}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
