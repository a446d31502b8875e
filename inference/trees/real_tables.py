"""Nine measured tables: six of programs' performance under each configuration, and three of proteins' fitness."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inference.harness import data_folder

# The file, and how many rows are trained on.
TABLES = {
    "Apache": ("performance/Apache.csv", 45),
    "x264": ("performance/x264.csv", 80),
    "LLVM": ("performance/LLVM.csv", 55),
    "BDBC": ("performance/BDBC.csv", 90),
    "Dune": ("performance/Dune.csv", 240),
    "Lrzip": ("performance/Lrzip.csv", 200),
    "Poelwijk": ("landscapes/Poelwijk2019.csv", 300),
    "Phillips": ("landscapes/Phillips2021_CR6261_h9.csv", 300),
    "Lunzer": ("landscapes/Lunzer2005_fitness.csv", 300),
}


class Table(NamedTuple):
    """The outcome is the column `y` of `rows`."""

    rows: pd.DataFrame
    training_rows: int
    is_performance: bool

    def error(self, predicted: np.ndarray, measured: np.ndarray) -> float:
        """In percent: the mean relative error of a performance, and 1 - R² of a fitness."""
        if self.is_performance:
            return float(100 * np.mean(np.abs(predicted - measured) / measured))
        return float(100 * np.mean((predicted - measured) ** 2) / measured.var())


def real_table(name: str) -> Table:
    file, training_rows = TABLES[name]
    rows = pd.read_csv(data_folder() / file).drop(columns="sequences", errors="ignore").dropna()
    return Table(rows.rename(columns={rows.columns[-1]: "y"}), training_rows, file.startswith("performance"))
